"""What Redis has of a job beside its entries: its options, its cookies and the links it lists."""

from crawler.frontier.commands import Command, command
from crawler.frontier.crawl import Frontier
from crawler.frontier.passes import Passes
from crawler.frontier.shared import SharedState
from crawler.seeds.job import Job


class JobState:
    """The methods that return a command only build it. The others block."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._redis = frontier.redis

    def save(self, job: Job) -> Command:
        """Its options may hold secrets, so the store never has them."""
        return command("SET", self._key(job.id), job.to_json())

    def load(self, job_id: str) -> Command:
        return command("GET", self._key(job_id))

    def is_known(self, job_id: str) -> bool:
        return bool(self._redis.one(command("EXISTS", self._key(job_id))))

    def list_link(self, job_id: str, url: str) -> Command:
        return command("ZADD", self._key(job_id, ":links"), 0, url)

    def count_links(self, job_id: str) -> int:
        return int(self._redis.one(command("ZCARD", self._key(job_id, ":links"))))

    def links(self, job_id: str, most: int) -> list[str]:
        found = self._redis.one(command("ZRANGE", self._key(job_id, ":links"), 0, most - 1))
        return [url.decode() for url in found]

    def open_entries(self, job_id: str) -> int:
        """Counts them in one partition after the other, so one that moves may be missed."""
        partitions = self._frontier.keys.partitions
        counts = self._redis.all([command("HGET", f"{each}open", job_id) for each in partitions])
        return sum(int(count or 0) for count in counts)

    def trouble_of(self, host: str) -> str | None:
        """Returns why a host is left alone for now, if it is."""
        key = f"{self._frontier.keys.partition(host)}host:{host}"
        cause = self._redis.one(command("HGET", key, "cause"))
        return cause.decode() if cause else None

    def delete(self, job_id: str) -> None:
        """Workers discard its entries when they come to them."""
        shared = SharedState(self._frontier)
        hosts_key = shared.cookie_hosts_key(job_id)
        commands = Passes(self._frontier).forget_passed(job_id)
        for host in self._redis.one(command("SMEMBERS", hosts_key)):
            jar = shared.cookies_key(host.decode())
            own = (name for name, _ in self._redis.fields(jar) if name.startswith(job_id.encode()))
            commands += (command("HDEL", jar, name) for name in own)
        keys = self._key(job_id), self._key(job_id, ":links"), hosts_key
        self._redis.all([*commands, *(command("UNLINK", key) for key in keys)])

    def _key(self, job_id: str, part: str = "") -> str:
        return self._frontier.key(f"job:{job_id}{part}")
