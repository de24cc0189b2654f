"""DokuWiki, MediaWiki, WordPress, cgit and Apache's index from Debian's packages, with pages.

apt-get install dokuwiki mediawiki cgit apache2-bin php-cli php-sqlite3 php-mbstring php-xml
apt-get install wordpress wordpress-theme-twentytwentyone mariadb-server php-mysql
"""

import hashlib
import os
import re
import shutil
import subprocess
import textwrap
from collections.abc import Callable
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tests.support.processes import Process, free_port, program, wait_for
from tests.support.site import prose

USER, PASSWORD = "reader", "a-long-password-7"


class App(NamedTuple):
    seed: str
    real: dict[str, str]  # The target of each real page, and words of its text.
    requests: Callable[[], list[str]]  # The targets that the server has been asked for.
    folder: Path


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


def _words(name):
    return prose(name, 3)


def _children(names, number):
    return names[3 * number + 1 : 3 * number + 4]


@contextmanager
def _php(folder, port, root, *options, **environment):
    command = [program("php"), "-d", "opcache.enable_cli=1", *options, "-S", f"127.0.0.1:{port}"]
    with Process([*command, "-t", root], folder / "log", port, env=os.environ | environment) as php:
        yield lambda: re.findall(r"\]: (?:GET|POST) (\S+)", php.log)


@contextmanager
def dokuwiki(folder, pages=40):
    port, data, conf = free_port(), folder / "data", folder / "conf"
    for name in "attic cache index locks log media media_attic media_meta meta tmp".split():  # noqa: SIM905
        (data / name).mkdir(parents=True)
    names = ["start", *(f"{prose(n % 4, 1)}:{prose(n + 9, 1)}" for n in range(1, pages))]
    for number, name in enumerate(names):
        links = "".join(f"  * [[:{child}]]\n" for child in _children(names, number))
        text = f"====== {name} ======\n{prose(name)}\n\n===== More =====\n{prose([name])}\n\n"
        _write(data / "pages" / f"{name.replace(':', '/')}.txt", text + links)
    settings = {"savedir": data, "useacl": 1, "indexdelay": 0, "updatecheck": 0, "subscribers": 1}
    _write(
        conf / "local.php", "<?php " + "".join(f"$conf['{k}']='{v}';" for k, v in settings.items())
    )
    _write(conf / "acl.auth.php", "*\t@ALL\t1\n*\t@user\t16\n")
    digest = hashlib.md5(PASSWORD.encode()).hexdigest()
    _write(conf / "users.auth.php", f"{USER}:{digest}:Reader:reader@example.org:user\n")
    _write(folder / "first.php", f"<?php define('DOKU_CONF', '{conf}/');")
    first = "-d", f"auto_prepend_file={folder}/first.php"
    with _php(folder, port, "/usr/share/dokuwiki", *first) as requests:
        real = {f"/doku.php?id={name}": _words(name) for name in names}
        yield App(f"http://127.0.0.1:{port}/doku.php?id=start", real, requests, folder)


@contextmanager
def mediawiki(folder, pages=31):
    port, root = free_port(), Path("/usr/share/mediawiki")
    environment = {"MW_CONFIG_FILE": str(folder / "LocalSettings.php")}
    php = partial(_run, program("php"), env=os.environ | environment)
    php(
        root / "maintenance/install.php",
        *("--dbtype=sqlite", f"--dbpath={folder}", f"--confpath={folder}", "--scriptpath="),
        *(f"--server=http://127.0.0.1:{port}", f"--pass={PASSWORD}", "Wiki", USER),
    )
    names = ["Main_Page", *(prose(n, 1).title() for n in range(1, pages))]
    for number, name in enumerate(names):
        links = "".join(f"* [[{child}]]\n" for child in _children(names, number))
        _write(folder / "pages" / name, f"{prose(name)}\n\n== More ==\n{prose([name])}\n\n{links}")
    leaves_first = (folder / "pages" / name for name in reversed(names))  # Or links would be red.
    php(root / "maintenance/importTextFiles.php", "--overwrite", *leaves_first)
    with _php(folder, port, root, **environment) as requests:
        real = {f"/index.php/{name}": _words(name) for name in names}
        yield App(f"http://127.0.0.1:{port}/index.php/Main_Page", real, requests, folder)


@contextmanager
def _apache(folder, modules, more):
    port, log = free_port(), folder / "access.log"
    loads = "".join(
        f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
        for name in ("mpm_prefork", "authz_core", *modules)
    )
    _write(
        folder / "apache.conf",
        f"{loads}ServerName localhost\nListen 127.0.0.1:{port}\nPidFile pid\nErrorLog error.log\n"
        f'User nobody\nGroup nogroup\nDocumentRoot {folder}/root\nCustomLog {log} "%U%q"\n{more}',
    )
    (folder / "root").mkdir(exist_ok=True)
    command = [program("apache2"), "-d", folder, "-f", "apache.conf", "-DFOREGROUND"]
    with Process(command, folder / "log", port):
        yield f"http://127.0.0.1:{port}", lambda: log.read_text().splitlines()


def _file_names(count, folders):
    places = [f"{prose(n % 3, 1)}/{prose(n + 5, 1)}" for n in range(folders)]
    return [f"{places[n % folders]}/{prose(n + 99, 1)}.txt" for n in range(count)]


@contextmanager
def cgit(folder, files=84, commits=21):
    repository, names = folder / "work", _file_names(files, 6)
    git = partial(
        _run, "git", "-c", "user.name=A", "-c", "user.email=a@example.org", cwd=repository
    )
    repository.mkdir()
    git("init", "-b", "main")
    for number in range(commits):
        for name in names[number::commits]:
            _write(repository / name, textwrap.fill(prose(name)))
        git("add", ".")
        git("commit", "-m", prose(number, 5))
    _write(
        folder / "cgitrc",
        f"virtual-root=/\nrobots=index\nrepo.url=repo\nrepo.path={repository}/.git\n",
    )
    more = f"SetEnv CGIT_CONFIG {folder}/cgitrc\nAlias /robots.txt /none\n"
    more += "ScriptAlias / /usr/lib/cgit/cgit.cgi/\n"
    with _apache(folder, ("env", "alias", "cgi"), more) as (url, requests):
        real = {f"/repo/tree/{name}": _words(name) for name in names}
        yield App(f"{url}/repo/", real, requests, folder)


@contextmanager
def apache_index(folder, files=36):
    names = _file_names(files, 8)
    for name in names:
        _write(folder / "root" / name, prose(name))
    more = "Options Indexes\nIndexOptions FancyIndexing\nTypesConfig /etc/mime.types\n"
    with _apache(folder, ("autoindex", "dir", "mime"), more) as (url, requests):
        yield App(f"{url}/", {f"/{name}": _words(name) for name in names}, requests, folder)


@contextmanager
def wordpress(folder, posts=60):
    """Gives its URL, a function that publishes a post, and one that sets a status for all pages."""
    port, root, socket = free_port(), folder / "site", folder / "mysql.sock"
    shutil.copytree("/usr/share/wordpress", root, ignore=shutil.ignore_patterns(".htaccess"))
    settings = {
        "DB_NAME": "test",
        "DB_USER": "root",
        "DB_PASSWORD": "",
        "DB_HOST": f"localhost:{socket}",
    }
    settings |= dict.fromkeys(("WP_HOME", "WP_SITEURL"), f"http://127.0.0.1:{port}")
    settings |= dict.fromkeys(("WP_HTTP_BLOCK_EXTERNAL", "DISABLE_WP_CRON"), "1")
    settings["WP_DEFAULT_THEME"] = "twentytwentyone"
    _write(
        root / "wp-config.php",
        "<?php "
        + "".join(f"define('{name}', '{value}');" for name, value in settings.items())
        + f"if ($code = @file_get_contents('{folder}/status')) {{ http_response_code($code);"
        "exit('<title>Maintenance</title><h1>We will be back soon</h1>' . date('c')); }"
        "$table_prefix = 'wp_'; require ABSPATH . 'wp-settings.php';",
    )

    def php(code, first=""):
        no_mail = "function wp_mail() {}"
        _run(program("php"), "-r", f"{no_mail} {first} require '{root}/wp-load.php'; {code}")

    days = count()  # Posts of one date would come in any order.

    def publish(*titles):
        fields = (
            f"'post_title' => '{each}', 'post_content' => '{prose(each, 120)}', "
            f"'post_date' => '{date(2024, 1, 1) + timedelta(next(days))}'"
            for each in titles
        )
        php(
            "".join(
                f"wp_insert_post([{each}, 'post_status' => 'publish', 'post_author' => 1]);"
                for each in fields
            )
        )

    data = f"--datadir={folder}/data", "--user=root"
    _run(program("mariadb-install-db"), "--no-defaults", *data)
    server = [
        program("mariadbd"),
        "--no-defaults",
        *data,
        f"--socket={socket}",
        "--skip-networking",
    ]
    with Process(server, folder / "mariadb.log"):
        wait_for(socket.exists)
        install = f"wp_install('Blog', '{USER}', 'a@example.org', true, '', '{PASSWORD}');"
        widgets = "update_option('sidebars_widgets', ['sidebar-1' => ['block-3', 'block-4']]);"
        php(
            f"require '{root}/wp-admin/includes/upgrade.php'; {install} {widgets}",
            "define('WP_INSTALLING', 1);",
        )
        publish(*(prose(number, 3) for number in range(posts)))
        with _php(folder, port, root):
            yield (
                f"http://127.0.0.1:{port}/",
                publish,
                lambda code: _write(folder / "status", str(code or "")),
            )
