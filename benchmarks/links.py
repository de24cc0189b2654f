"""CPU per page where every link is new: 1,000 hosts, and 20 links on a page. Argument: rounds.

Each crawl stops after 5,000 pages, so that every page it fetches has its 20 new links.
"""

from benchmarks import measure, web

PAGES = 5000

if __name__ == "__main__":
    with web.serving(10**9, hosts=1000) as url_of:
        seed = {"url": url_of(0), "scope": "any"}

        def limit(whole):
            return f"-sCLOSESPIDER_ITEMCOUNT={PAGES if whole else 1}"

        contenders = {
            "crawler": lambda whole: measure.ours(
                seed | ({} if whole else {"depth": 0}), limit(whole)
            ),
            "scrapy-redis": lambda whole: measure.textbook(
                url_of(0), r"^http://127\." if whole else "^$", limit(whole)
            ),
        }
        measure.compare(contenders, measure.rounds())
