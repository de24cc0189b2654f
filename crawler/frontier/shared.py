"""What workers share beside the queues: robots.txt, cookies, logins, addresses and counts."""

from collections.abc import Mapping

from crawler.frontier.commands import Command, command, script
from crawler.frontier.crawl import Frontier

_COOKIE_JAR_SECONDS = 30 * 86400


class SharedState:
    """Builds the commands that read and write these values. It sends none itself."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    def robots_key(self, host: str, origin: str) -> str:
        return f"{self._frontier.keys.partition(host)}robots:{origin}"

    def cookies_key(self, host: str) -> str:
        return f"{self._frontier.keys.partition(host)}cookies:{host}"

    def login_key(self, seed_id: str) -> str:
        return self._frontier.key(f"login:{seed_id}")

    def storage_key(self, seed_id: str) -> str:
        return self._frontier.key(f"storage:{seed_id}")

    def ask(self, key: str, asker: str) -> Command:
        """Read a value, or get the turn to find it out. Asking again renews the turn."""
        return script("once", key, asker, round(self._frontier.config.lease_seconds * 1000))

    def publish(self, key: str, value: bytes | str, seconds: int) -> Command:
        return command("SET", key, value, "EX", seconds)

    def end_turn(self, key: str) -> Command:
        return command("DEL", f"{key}:turn")

    def begin_session(self, seed_id: str) -> Command:
        return script("session", self.login_key(seed_id), "begin")

    def end_session(self, seed_id: str, turned_away_at: float) -> Command:
        return script("session", self.login_key(seed_id), "end", round(turned_away_at * 1000))

    def set_cookies(self, host: str, cookies: Mapping[str, str | None]) -> list[Command]:
        """None deletes a cookie. Every lease on `host` comes with its cookies."""
        key = self.cookies_key(host)
        changes = [
            command("HDEL", key, name) if cookie is None else command("HSET", key, name, cookie)
            for name, cookie in cookies.items()
        ]
        return [*changes, command("EXPIRE", key, _COOKIE_JAR_SECONDS)] if changes else []

    def take_address(self, address: str, holder: str) -> Command:
        """Get one of the address's slots, or keep it for another lease's time."""
        config, partition = self._frontier.config, self._frontier.keys.partition(address)
        limits = config.concurrent_requests_per_address, round(config.lease_seconds * 1000)
        return script("address", partition, address, holder, *limits)

    def leave_address(self, address: str, holder: str) -> Command:
        return command("ZREM", f"{self._frontier.keys.partition(address)}address:{address}", holder)

    def count_refused(self, seed_id: str, reasons: Mapping[str, int]) -> list[Command]:
        pairs = [part for pair in reasons.items() for part in pair]
        return [script("refused", self._frontier.keys.crawl, seed_id, *pairs)] if pairs else []

    def forget_refused(self, seed_id: str) -> Command:
        return script("refused", self._frontier.keys.crawl, seed_id)
