"""A made-up request, and its line in a combined log."""

from typing import NamedTuple

DAY_SECONDS = 86_400
BROWSERS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/138.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Version/18.5 Safari/604.1",
)


class Request(NamedTuple):
    client: str
    request: str  # the method and the target
    status: int
    agent: str
    referrer: str = "-"
    second: int = 0  # of the day

    def line(self, date: str) -> str:
        second = self.second
        return (
            f"{self.client} - - [{date}:{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02} +0000] "
            f'"{self.request} HTTP/1.1" {self.status} {512 + second % 9000} '
            f'"{self.referrer}" "{self.agent}"\n'
        )
