sources: {web: a.jsonl}
steps: [dedup]
pack: {tokenizer: tokenizer.json, end_token: <end>, sequence_length: 8, order: kept}
