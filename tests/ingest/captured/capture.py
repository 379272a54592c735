"""Starts nginx, Apache and Caddy on loopback, sends them odd requests, and keeps their logs in this folder.

It needs Debian's nginx, apache2-bin and caddy. The tests read the logs, and do not run this.
"""

import base64
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
BROWSER = b"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"

# Each log's format as its server's configuration has it.
NGINX = {
    "nginx-main.log": """'$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
        '"$http_referer" "$http_user_agent" "$http_x_forwarded_for"'""",
    "nginx-own.log": """'$time_iso8601|$host|$status|$request_method|$uri$is_args$args|$remote_user|'
        '$remote_addr:$remote_port|$http_x_forwarded_for|$http_cookie|$http_user_agent'""",
    "nginx-json.log": """escape=json '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr",'
        '"remote_user":"$remote_user","request":"$request","status":$status,"http_cookie":"$http_cookie",'
        '"http_user_agent":"$http_user_agent","http_x_forwarded_for":"$http_x_forwarded_for"}'""",
    "nginx-json-unescaped.log": """'{"msec":$msec,"remote_addr":"$remote_addr","remote_user":"$remote_user",'
        '"request_method":"$request_method","request_uri":"$request_uri","status":"$status",'
        '"http_user_agent":"$http_user_agent","http_x_forwarded_for":"$http_x_forwarded_for"}'""",
}
APACHE = {
    "apache-vhost.log": r'"%v:%p %h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\" '
    r'\"%{X-Forwarded-For}i\""',
    "apache-own.log": r'"%{%d.%m.%Y %T}t.%{msec_frac}t %{%z}t %a (%{X-Forwarded-For}i) %u %m %U%q %>s '
    r'%{visitor}C \"%{User-Agent}i\""',
}


def get(target, *headers, method=b"GET", agent=BROWSER, protocol=b" HTTP/1.1", client=b"192.0.2.1"):
    lines = [method + b" " + target + protocol, b"Host: shop.example", b"Connection: close", *headers]
    return b"\r\n".join([*lines, b"User-Agent: " + agent, b"X-Forwarded-For: " + client, b"", b""])


REQUESTS = [
    get(b"/plain", b"Cookie: theme=dark; visitor=v7"),
    get(b"/green%20tea?x=1&id=7"),
    get(b"/caf%C3%A9"),
    get("/café".encode()),
    get(b'/say"hi"'),
    get(b"/back\\slash"),
    get(b"/100%25"),
    get(b"/%2541"),
    get(b"/a+b"),
    get(b"/what%3Fnow"),
    get(b"/tab%09stop"),
    get(b"//double//slash"),
    get(b"http://shop.example/absolute"),
    get(b"/agent", agent=BROWSER + b' "x" \\ \xff\t" 404 '),
    get(b"/referrer", b'Referer: http://x.example/" "curl/8.5.0'),
    get(b"/chain", client=b"2001:DB8::7, 10.0.0.9"),
    get(b"/named", b"Authorization: Basic " + base64.b64encode("jürg [m]:secret".encode())),
    get(b"/form", b"Content-Length: 0", method=b"POST"),
    get(b"/logo.png"),
    get(b"/robot", agent=b"curl/8.5.0"),
    get(b"/bad", protocol=b" HTTP/9.9 x"),
    b"\x16\x03\x01\x00\xa5\x01\x00\x00\xa1\x03\x03\r\n\r\n",
]


def nginx(folder, port):
    logs = "".join(
        f"log_format f{n} {text}; access_log {HERE / name} f{n};"
        for n, (name, text) in enumerate(NGINX.items())
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/nginx.pid; events {{}} http {{ {logs} "
        f"server {{ listen 127.0.0.1:{port}; return 200; }} }}"
    )
    return ["nginx", "-e", os.devnull, "-c", folder / "nginx.conf"]


def apache(folder, port):
    modules = "mpm_prefork authz_core authz_user authn_core authn_anon auth_basic rewrite".split()  # noqa: SIM905
    (folder / "page").write_text("page")
    (folder / "apache.conf").write_text(
        "".join(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n" for name in modules)
        + "".join(f"CustomLog {HERE / name} {text}\n" for name, text in APACHE.items())
        + f"""
        ServerName shop.example
        Listen 127.0.0.1:{port}
        PidFile {folder}/apache.pid
        ErrorLog {os.devnull}
        User www-data
        Group www-data
        DocumentRoot {folder}
        RewriteEngine on
        RewriteRule ^ {folder}/page
        <Location /named>
            AuthType Basic
            AuthName all
            AuthBasicProvider anon
            Anonymous *
            Require valid-user
        </Location>
        """
    )
    return ["apache2", "-DFOREGROUND", "-f", folder / "apache.conf"]


def caddy(folder, port):
    (folder / "Caddyfile").write_text(
        f"{{\nadmin off\nauto_https off\n}}\n:{port} {{\nbind 127.0.0.1\nrespond 200\n"
        f"log {{\noutput file {HERE / 'caddy.log'}\n}}\n}}\n"
    )
    return ["caddy", "run", "--config", folder / "Caddyfile"]


def capture(server, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"TZ": "Asia/Kathmandu", "HOME": str(folder)}
    with subprocess.Popen(server(folder, port), env=environment, start_new_session=True) as process:
        try:
            time.sleep(2)
            for request in REQUESTS:
                with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
                    connection.sendall(request)
                    connection.makefile("rb").read()
            time.sleep(1)
        finally:
            process.terminate()


if __name__ == "__main__":
    for old in HERE.glob("*.log"):
        old.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        for server in (nginx, apache, caddy):
            capture(server, Path(scratch))
