"""All topics together. A module `of_TOPIC` needs no entry here."""

import importlib
import pkgutil

from profremote.contract import findings

KINDS = [
    kind
    for topic in pkgutil.iter_modules(findings.__path__)
    if topic.name.startswith("of_")
    for kind in vars(importlib.import_module(f"{findings.__name__}.{topic.name}")).values()
    if isinstance(kind, findings.Kind) and kind.code
]


def explains_missing_debuginfo(finding: findings.Finding) -> bool:
    """Only such notes take their codes from errors, which may be any."""
    return finding.grade == findings.GOOD and not finding.is_a(*KINDS)
