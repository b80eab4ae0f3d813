"""How MMLU's 57 subjects are grouped.

The grouping is that of the benchmark's authors: Hendrycks, Burns, Basart, Zou, Mazeika, Song and
Steinhardt, "Measuring Massive Multitask Language Understanding", ICLR 2021.
"""

from typing import NamedTuple


class Grouping(NamedTuple):
    category: str
    subcategory: str


_SUBJECTS = {
    Grouping("STEM", "physics"): (
        "astronomy college_physics conceptual_physics high_school_physics"
    ),
    Grouping("STEM", "chemistry"): "college_chemistry high_school_chemistry",
    Grouping("STEM", "biology"): "college_biology high_school_biology",
    Grouping("STEM", "computer science"): (
        "college_computer_science computer_security high_school_computer_science machine_learning"
    ),
    Grouping("STEM", "math"): (
        "abstract_algebra college_mathematics elementary_mathematics high_school_mathematics "
        "high_school_statistics"
    ),
    Grouping("STEM", "engineering"): "electrical_engineering",
    Grouping("humanities", "history"): (
        "high_school_european_history high_school_us_history high_school_world_history prehistory"
    ),
    Grouping("humanities", "philosophy"): (
        "formal_logic logical_fallacies moral_disputes moral_scenarios philosophy world_religions"
    ),
    Grouping("humanities", "law"): "international_law jurisprudence professional_law",
    Grouping("social sciences", "politics"): (
        "high_school_government_and_politics public_relations security_studies us_foreign_policy"
    ),
    Grouping("social sciences", "culture"): "human_sexuality sociology",
    Grouping("social sciences", "economics"): (
        "econometrics high_school_macroeconomics high_school_microeconomics"
    ),
    Grouping("social sciences", "geography"): "high_school_geography",
    Grouping("social sciences", "psychology"): "high_school_psychology professional_psychology",
    Grouping("other", "other"): "global_facts miscellaneous professional_accounting",
    Grouping("other", "business"): "business_ethics management marketing",
    Grouping("other", "health"): (
        "anatomy clinical_knowledge college_medicine human_aging medical_genetics nutrition "
        "professional_medicine virology"
    ),
}
_GROUPINGS = {name: grouping for grouping, names in _SUBJECTS.items() for name in names.split()}


def grouping_of(subject: str) -> Grouping:
    """A user's own subjects, in MMLU's format, stand apart."""
    return _GROUPINGS.get(subject, Grouping("ungrouped", "ungrouped"))
