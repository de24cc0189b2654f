"""What workers share beside the queues: robots.txt, cookies, logins, addresses and counts."""

from collections.abc import Iterable, Mapping

from crawler.entries import JOB_MARK, Entry
from crawler.frontier.commands import Command, command, script
from crawler.frontier.crawl import Frontier
from crawler.seeds.seed import Seed

# It is counted as a reason for refusing links is, though such a file is stored.
MISREAD_NAME = "encoding"
_WALL_SECONDS = 86_400
_LACKING_SECONDS = 20
_COOKIE_JAR_SECONDS = 30 * 86400


class SharedState:
    """Builds the commands that read and write these values. It sends none itself."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    def robots_key(self, host: str, origin: str) -> str:
        return f"{self._frontier.keys.partition(host)}robots:{origin}"

    def cookies_key(self, host: str) -> str:
        return f"{self._frontier.keys.partition(host)}cookies:{host}"

    def cookie_hosts_key(self, job_id: str) -> str:
        return self._frontier.key(f"job:{job_id}:hosts")

    def login_key(self, seed: Seed) -> str:
        return self.login_key_of(seed.session_id or seed.id)

    def login_key_of(self, session_or_seed_id: str) -> str:
        return self._frontier.key(f"login:{session_or_seed_id}")

    def password_key(self, seed: Seed) -> str:
        return f"{self.login_key(seed)}:password"

    def storage_key(self, seed: Seed) -> str:
        return self._frontier.key(f"storage:{seed.session_id}")

    def ask(self, key: str, asker: str, expires_after: float = 0) -> Command:
        """Reads a value, or gets the turn to find it out. Asking again renews the turn.

        A value is too old unless it expires after the time `expires_after`.
        """
        turn_ms = round(self._frontier.config.lease_seconds * 1000)
        return script("once", key, asker, turn_ms, round(expires_after * 1000))

    def publish(self, key: str, value: bytes | str, seconds: int) -> Command:
        return command("SET", key, value, "EX", seconds)

    def end_turn(self, key: str) -> Command:
        return command("DEL", f"{key}:turn")

    def lock(self, key: str, holder: str) -> Command:
        """Get the lock for a lease's time, unless another has it."""
        return script("lock", key, holder, round(self._frontier.config.lease_seconds * 1000))

    def unlock(self, key: str, holder: str) -> Command:
        return script("lock", key, holder, 0)

    def note_lacking_folder(self, seed_id: str, worker: str) -> bool:
        """Notes that a worker cannot read a seed's folder, and returns whether none can."""
        key = self._frontier.key(f"lacking:{seed_id}")
        now = self._frontier.now()
        *_, lacking = self._frontier.redis.all(
            [
                command("ZADD", key, now, worker),
                command("EXPIRE", key, _LACKING_SECONDS),
                command("ZRANGE", key, now - _LACKING_SECONDS, "+inf", "BYSCORE"),
            ]
        )
        return all(each["name"].encode() in lacking for each in self._frontier.pulse().workers)

    def begin_session(self, seed: Seed) -> Command:
        return script("session", self.login_key(seed), "begin")

    def end_session(self, seed: Seed, turned_away_at: float) -> Command:
        return script("session", self.login_key(seed), "end", round(turned_away_at * 1000))

    def set_cookies(
        self, host: str, cookies: Mapping[str, str | None], session_id: str = ""
    ) -> list[Command]:
        """Saves a session's cookies.

        Every lease on `host` comes with the cookies of all its sessions. None deletes one.
        """
        key = self.cookies_key(host)
        prefix = _cookie_prefix(session_id)
        changes = [
            command("HSET", key, prefix + name, prefix + cookie)
            if cookie
            else command("HDEL", key, prefix + name)
            for name, cookie in cookies.items()
        ]
        if changes and session_id.startswith(JOB_MARK):
            changes.insert(0, command("SADD", self.cookie_hosts_key(session_id), host))
        return [*changes, command("EXPIRE", key, _COOKIE_JAR_SECONDS)] if changes else []

    def shed(self, host: str, even_with_work: bool = False, small_jar: int = 0) -> Command:
        """Drops what can be learnt again about a host. A login's cookies stay, and so do a few."""
        partition = self._frontier.keys.partition(host)
        return script("shed", partition, host, int(even_with_work), small_jar)

    def withhold(self, entry: Entry) -> Command:
        """Keeps a form or a request here, since its record's row must not hold its secrets."""
        return command("HSET", self._frontier.key("withheld"), entry.key, entry.encode())

    def withheld(self, entry: Entry) -> Command:
        return command("HGET", self._frontier.key("withheld"), entry.key)

    def note_wall(self, host: str) -> list[Command]:
        """Has the summary and `status` name this host for a day."""
        key = self._frontier.key("walls")
        return [command("SADD", key, host), command("EXPIRE", key, _WALL_SECONDS)]

    def take_address(self, address: str, holder: str) -> Command:
        """Get one of the address's slots, or keep it for another lease's time."""
        config = self._frontier.config
        partition = self._frontier.keys.partition(address)
        limits = config.concurrent_requests_per_address, round(config.lease_seconds * 1000)
        return script("address", partition, address, holder, *limits)

    def leave_address(self, address: str, holder: str) -> Command:
        return command("ZREM", f"{self._frontier.keys.partition(address)}address:{address}", holder)

    def count_refused(self, seed_id: str, reasons: Mapping[str, int]) -> list[Command]:
        pairs = [part for pair in reasons.items() for part in pair]
        return [script("refused", self._frontier.keys.crawl, seed_id, *pairs)] if pairs else []

    def forget_refused(self, seed_id: str) -> Command:
        return script("refused", self._frontier.keys.crawl, seed_id)


def cookies_of(session_id: str, of_host: Iterable[bytes]) -> list[bytes]:
    """Picks one session's cookies from those that came with a lease."""
    prefix = _cookie_prefix(session_id).encode()
    return [cookie.removeprefix(prefix) for cookie in of_host if cookie.startswith(prefix or b"{")]


def _cookie_prefix(session_id: str) -> str:
    return session_id and f"{session_id} "
