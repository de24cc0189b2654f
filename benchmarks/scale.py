"""Whether ten times the size costs ten times the CPU, and no more memory."""

from benchmarks import measure, web

# Name, pages on the web, pages to fetch, hosts. Only a twentieth of a finite web's pages has links.
CRAWLS = [
    ("10,000 hosts", 20_000, 0, 10_000),
    ("100,000 hosts", 200_000, 0, 100_000),
    ("100,000 queued", 10**9, 5300, 1000),
    ("1,000,000 queued", 10**9, 53_000, 1000),
]

if __name__ == "__main__":
    for name, pages, stop_after, hosts in CRAWLS:
        with web.serving(pages, hosts) as url_of:
            baseline = measure.ours({"url": url_of(0), "depth": 0})
            run = measure.ours(
                {"url": url_of(0), "scope": "any"}, f"-sCLOSESPIDER_ITEMCOUNT={stop_after}"
            )
        print(
            f"{name:17} {run.pages:7,} pages  {run.per_page(baseline):.2f} ms a page  "
            f"worker {run.peak_mb:.0f} MB  slowest script {run.slowest_script_ms:.1f} ms",
            flush=True,
        )
