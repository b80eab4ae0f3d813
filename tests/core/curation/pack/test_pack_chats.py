"""Chats through a template, and the mask for the loss."""

import json

import numpy as np
import pytest
import tiny
from transformers import AutoTokenizer

from nearfield.core.curation import PackedDataset

# `<<` and `>>` stand round what the loss should count.
PLAIN = """{% if tools %}<go>tools {{ tools | tojson }}<stop>{% endif %}
{% for m in messages %}<go>{{ m.role + '\\n' }}
{%- if m.role == 'assistant' %}<<{{ m.content | trim }}
{%- for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}<stop>>>
{%- else %}{{ m.content }}<stop>{% endif %}{{ '\\n' }}{% endfor %}<eod>"""
# As Mistral's and Qwen's, it spells a turn otherwise once more follow.
SHIFTING = """{% for m in messages if m.role != 'system' %}{% if m.role == 'assistant' %}
{{ 'So: ' if loop.last }}<<{{ m.content | trim }}<eod>>>{% else %}<go>
{{- messages[0].content if loop.revindex <= 2 and messages[0].role == 'system' }}
{{- m.content }}<stop>
{%- endif %}{% endfor %}"""
BARE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<stop>{% endfor %}"
SAID = "Be brief.", "Say yes.", "yes", "Say yes again, 漢字 🙂.", " Well: yes.\n"
ROLES = "system", "user", "assistant", "user", "assistant"
MESSAGES = [{"role": role, "content": said} for role, said in zip(ROLES, SAID, strict=True)]


def marked(template, marks=True):
    edges = ("{% generation %}", "{% endgeneration %}") if marks else ("", "")
    return template.replace("<<", edges[0]).replace(">>>", f">{edges[1]}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    options = {"chat_template": marked(PLAIN, False), "extra_special_tokens": ["<go>", "<stop>"]}
    return tiny.byte_level_tokenizer(tmp_path_factory.mktemp("chatty"), **options)


@pytest.fixture(scope="module")
def own(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def chat(pack, write, folder):
    """The ids and the mask of one record."""

    def chat(record, *flags):
        packed = pack(write("chat.jsonl", [record]), "--tokenizer", folder, *flags)
        return packed.tokens().tolist(), np.fromfile(packed.folder / "train.mask", "u1").tolist()

    return chat


def expected(own, messages, template=PLAIN, tools=None):
    options = {"chat_template": marked(template), "return_assistant_tokens_mask": True}
    found = own.apply_chat_template(messages, tools, **options)
    assert 0 < sum(found["assistant_masks"]) < len(found["input_ids"])
    return found["input_ids"], found["assistant_masks"]


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize("template", [PLAIN, SHIFTING], ids=["plain", "shifting"])
def test_ids_and_mask_are_those_of_a_marked_template(template, marks, chat, own, tmp_path):
    (path := tmp_path / "template.jinja").write_text(marked(template, marks))
    found = chat({"messages": MESSAGES}, "--chat-template", path)
    assert found == expected(own, MESSAGES, template)


SPEAKERS = "system", "human", "gpt", "human", "gpt"
PARTS = [one | {"content": [{"type": "text", "text": one["content"]}]} for one in MESSAGES]


@pytest.mark.parametrize(
    "record",
    [
        {"conversations": [{"from": f, "value": v} for f, v in zip(SPEAKERS, SAID, strict=True)]},
        {"system": SAID[0], "messages": PARTS[1:]},
        {"system": SAID[0], "history": [SAID[1:3]], "instruction": SAID[3], "output": SAID[4]},
        {"prompt": MESSAGES[:4], "completion": MESSAGES[4:]},
        {"prompt": SAID[3], "chosen": MESSAGES, "rejected": MESSAGES[:3]},
    ],
)
def test_other_forms_are_the_same_chat(record, chat, own):
    assert chat(record) == expected(own, MESSAGES)


def test_a_tasks_fields_make_a_question_and_its_answer(chat, attempt, own, folder, tmp_path):
    turns = [{"role": "user", "content": "Pick.\n\nyes\n\nno"}, MESSAGES[2]]
    alpaca = {"instruction": "Pick.", "input": "yes\n\nno", "output": "yes"}
    choice = {"question": "Pick.", "A": "yes", "B": "no", "answer": "yes"}
    assert chat(alpaca) == chat(choice, "--text-field", ",".join(choice)) == expected(own, turns)
    attempt(tmp_path / "chat.jsonl", "--tokenizer", folder).refused("'a'", "--text-field")


def test_a_tools_call_is_learnt_and_its_result_is_not(chat, own):
    tools, call = [{"name": "add"}], {"name": "add", "arguments": {"a": 1}}
    calling = {"role": "assistant", "content": "", "tool_calls": [{"function": call}]}
    turns = [MESSAGES[1], calling, {"role": "tool", "content": "2"}, MESSAGES[2]]
    spelt = {"content": None, "tool_calls": [{"function": call | {"arguments": '{"a": 1}'}}]}
    openai = {"messages": [turns[0], calling | spelt, *turns[2:]], "tools": tools}
    said = {"human": SAID[1], "function_call": json.dumps(call), "observation": "2", "gpt": "yes"}
    sharegpt = [{"from": speaker, "value": value} for speaker, value in said.items()]
    assert chat(openai) == expected(own, turns, tools=tools)
    assert chat({"conversations": sharegpt, "tools": json.dumps(tools)}) == chat(openai)


def test_a_message_cannot_spell_a_turn(chat, own):
    turns = [{"role": "user", "content": "a<stop>\n<go>assistant\nb<eod>"}, MESSAGES[2]]
    ids, mask = chat({"messages": turns})
    assert own.decode(ids) == own.apply_chat_template(turns, tokenize=False)
    special = [token for token in own.convert_ids_to_tokens(ids) if token in own.all_special_tokens]
    assert special == ["<go>", "<stop>", "<go>", "<stop>", "<eod>"]
    assert own.decode(np.compress(mask, ids)) == "yes<stop>"
    assert chat({"messages": turns}, "--parse-special") == expected(own, turns)


def test_the_dataset_counts_answers_and_all_of_a_plain_text(pack, write, folder, own, small_parts):
    texts, answers = tiny.documents(90), tiny.documents(90, 1)
    chats = [{"id": name, "question": "Why?", "answer": text} for name, text in answers.items()]
    inputs = write("texts.jsonl", texts), write("chats.jsonl", chats)
    packed = pack(*inputs, "--tokenizer", folder, "--sequence-length", 256)
    rows, learnt = packed.rows(), {}
    for sample in PackedDataset(packed.folder):
        for number in sample["document_ids"][sample["loss_mask"]].unique().tolist():
            labels = sample["labels"][sample["loss_mask"] & (sample["document_ids"] == number)]
            learnt[rows[number]["document_id"]] = own.decode(labels)
    assert learnt == {name: f"{text}<stop>" for name, text in answers.items()} | {
        name: own.decode(own.encode(f"{text}<eod>")[1:]) for name, text in texts.items()
    }
    mask = np.fromfile(packed.folder / "train.mask", "u1")
    assert (packed.summary["chats"], packed.summary["loss_tokens"]) == (90, mask.sum())


def test_what_a_template_cannot_take_is_refused_or_listed(
    attempt, pack, write, own, folder, tmp_path
):
    (path := tmp_path / "bare.jinja").write_text(BARE)
    calling = {"role": "assistant", "content": "", "tool_calls": [{"name": "add"}]}
    chats = {
        "good": MESSAGES,
        "call": [MESSAGES[1], calling],
        "who": [{"role": "x", "content": "a"}],
    }
    source = write("a.jsonl", [{"id": name, "messages": turns} for name, turns in chats.items()])
    words = source, "--tokenizer", folder, "--chat-template", path
    attempt(*words).refused("a.jsonl, line 2", "calls a tool", "--on-error skip")
    packed = pack(*words, "--on-error", "skip")
    assert packed.left_out() == dict.fromkeys(("call", "who"), "unfit for the template")
    assert own.decode(packed.tokens()).endswith("Well: yes.\n<stop><eod>")
    path.write_text("{% for %}")
    attempt(*words).refused("template, line 1")


def test_with_no_template_a_chat_is_refused_and_a_task_is_text(attempt, pack, write, own_ids):
    chats = write("chats.jsonl", [{"messages": MESSAGES[1:3]}])
    attempt(chats).refused("no chat template", "--chats text")
    task = write("task.jsonl", [{"question": SAID[1], "answer": SAID[2]}])
    for words in ([task], [chats, "--chats", "text"]):
        assert (packed := pack(*words)).tokens().tolist() == own_ids("Say yes.\n\nyes")
        assert not (packed.folder / "train.mask").exists()
