"""A crawl's status in Prometheus's text format."""

from typing import Any


def metrics(status: dict[str, Any]) -> str:
    bloom = status["bloom"]
    plain = {
        "workers": (len(status["workers"]), "Workers that are alive."),
        "paused": (int(status["paused"]), "1 while the crawl is paused."),
        "seeds_waiting": (status["seeds_waiting"], "Seeds that no worker has admitted yet."),
        "queued": (status["queued"], "URLs that wait for a fetch."),
        "leased": (status["leased"], "URLs that workers hold."),
        "parked_views": (sum(view["links"] for view in status["views"]), "Links parked as views."),
        "not_refreshed": (status["not_refreshed"], "Records whose latest fetch has failed."),
        "done_total": (status["done"], "URLs that have ended in a record."),
        "bloom_urls": (bloom["urls"], "URLs in the Bloom filter."),
        "bloom_bytes": (bloom["bytes"], "Size of the Bloom filter."),
        "bloom_error_rate": (bloom["error_rate"], "Chance that a new URL is taken for seen."),
    }
    labelled = {
        "records": ("kind", status["records"], "Records in the store."),
        "parked_links": ("reason", status["parked"], "Links that are set aside."),
        "refused_total": ("reason", status["refused"], "Links that a rule refused."),
    }
    crawl = _label("crawl", status["name"])
    lines = []
    for name, (value, about) in plain.items():
        lines += [*_head(name, about), f"crawler_{name}{{{crawl}}} {value}"]
    for name, (label, values, about) in labelled.items():
        lines += _head(name, about)
        lines += [f"crawler_{name}{{{crawl},{_label(label, k)}}} {v}" for k, v in values.items()]
    return "\n".join(lines) + "\n"


def _head(name: str, about: str) -> list[str]:
    kind = "counter" if name.endswith("_total") else "gauge"
    return [f"# HELP crawler_{name} {about}", f"# TYPE crawler_{name} {kind}"]


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'
