"""A `SitesSpider` subclass in a user's file. Only child processes import it."""

import json
import os
import re
import subprocess
import sys
import traceback
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple, Self

from crawler.config import Config
from crawler.errors import CrawlerError


class SpiderFile(NamedTuple):
    """What `run` must know of the class before it starts workers."""

    path: str
    class_name: str
    name: str
    start_urls: list[str]
    settings: dict[str, Any]  # Those of its own that say where its crawl is.

    @classmethod
    def inspect(cls, given: object) -> Self:
        """Returns what a spider's file says about its crawl.

        `given` is FILE.py or FILE.py:Class.
        """
        if not isinstance(given, str | os.PathLike):
            raise CrawlerError("give the spider as FILE.py or FILE.py:Class, for workers to import")
        command = [sys.executable, "-P", "-m", __name__, os.fspath(given), json.dumps(sys.path)]
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if not child.stdout:
            last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise CrawlerError(f"cannot load {given}: it ends its process: {last_words}")
        if isinstance(answer := json.loads(child.stdout), str):
            raise CrawlerError(answer)
        return cls(*answer)

    @property
    def target(self) -> str:
        return f"{self.path}:{self.class_name}"

    @property
    def label(self) -> str:
        return f"{Path(self.path).name}:{self.class_name}"


def share_import_path(parents: list[str]) -> None:
    """Passes this process's import path on to its children.

    A child process can then import what its parent can, such as a pipeline.
    """
    sys.path += [folder for folder in parents if folder not in sys.path]


def load_class(target: str) -> Any:
    from crawler.spiders.sites import SitesSpider

    path, wanted = _split(target)
    module = _import(path)
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, SitesSpider) and value is not SitesSpider
    }
    own = [value for value in classes.values() if value.__module__ == module.__name__]
    leaves = [value for value in own if not any(sub in own for sub in value.__subclasses__())]
    if wanted in classes or (not wanted and len(leaves) == 1):
        return classes[wanted] if wanted else leaves[0]
    if not classes:
        raise CrawlerError(
            f"{path} has no subclass of crawler.spiders.sites.SitesSpider; "
            "run any other spider with `scrapy runspider` and the add-on"
        )
    raise CrawlerError(f"say which spider: {' or '.join(f'{path}:{name}' for name in classes)}")


def _split(target: str) -> tuple[Path, str]:
    found = re.fullmatch(r"(.+):(\w+)", target)
    return (Path(found[1]), found[2]) if found else (Path(target), "")


def _import(path: Path) -> Any:
    if not path.is_file():
        raise CrawlerError(f"there is no file {path}")
    file = str(path.resolve())
    sys.path.append(str(path.resolve().parent))
    # Under the name that `scrapy runspider` gives it, as queued requests may name its classes.
    name = f"spider_{path.stem}" if path.stem in sys.modules else path.stem
    spec = spec_from_file_location(name, file, loader=(loader := SourceFileLoader(name, file)))
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise CrawlerError(f"cannot load {where}: {type(error).__name__}: {error}") from None
    return module


def _describe(target: str) -> SpiderFile:
    spider, (path, wanted) = load_class(target), _split(target)
    custom = spider.custom_settings or {}
    settings = {
        name: custom[name] for name in map(str.upper, Config.model_fields) if name in custom
    }
    if spider.redis_key:
        settings["REDIS_START_URLS_KEY"] = spider.redis_key % {"name": spider.name}
    start_urls = getattr(spider, "start_urls", [])
    start_urls = start_urls if isinstance(start_urls, list | tuple) else []
    class_name = wanted or spider.__name__
    return SpiderFile(str(path.resolve()), class_name, spider.name, list(start_urls), settings)


if __name__ == "__main__":
    # What the file prints must not get into the answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    share_import_path(json.loads(sys.argv[2]))
    with answers:
        try:
            json.dump(_describe(sys.argv[1]), answers, default=str)
        except CrawlerError as error:
            json.dump(str(error), answers)
