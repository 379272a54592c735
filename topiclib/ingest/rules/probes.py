"""The requests with which scanners look for secrets, and for software with known faults."""

import re
from enum import IntEnum

from topiclib.ingest.limits import NAME_CHARACTERS

_FOLDERS = r"^(?:https?://[^/]*)?(?:/+[^/?#]+){0,3}/+"  # scanners also try the usual subfolders
_END = r"(?:[/?# ]|$)"

# All patterns are in the syntax of RE2 too.
_SECRET = (
    rf"{_FOLDERS}(?:"
    r"\.env(?:[._-][\w.-]*)?|\.(?:git|svn|hg|aws|ssh|docker|kube|vscode|idea)|\.(?:htpasswd|npmrc|ds_store)"
    r"|\.git-credentials|\.bash_history|id_(?:rsa|ed25519)|sftp-config\.json|php_?info\.php"
    r"|(?:wp-config|config|configuration|settings)\.php[._~-]\w*|wp-config\.php"
    r"|(?:backup|database|db|dump|mysql)\.sql(?:\.gz|\.zip)?"
    rf"){_END}"
    r"|(?:\.\.|%2e%2e)(?:/|%2f).*(?:etc(?:/|%2f)passwd|wp-config|win\.ini|bin/sh|\.env)"
)


class Software(IntEnum):
    """These numbers are stored."""

    NONE = 0
    WORDPRESS = 1
    JOOMLA = 2
    DATABASE_CONSOLE = 3
    JAVA_CONSOLE = 4
    MAIL_OR_VPN = 5
    ROUTER = 6
    PHP_TOOL = 7


# An old link to an upload or a post is no probe, so these are only the programs' own files.
_PATHS = {
    Software.WORDPRESS: r"wp-login\.php|xmlrpc\.php|wp-admin|wp-includes|wp-content/(?:plugins|themes)",
    Software.JOOMLA: r"administrator/(?:index\.php|components|manifests|templates)|components/com_\w+",
    Software.DATABASE_CONSOLE: r"php-?my-?admin[\d.-]*/(?:index\.php|scripts|js|themes)|adminer\.php",
    Software.JAVA_CONSOLE: r"actuator/(?:env|heapdump|gateway)|manager/html|jmx-console|solr/admin",
    Software.MAIL_OR_VPN: r"owa/auth|\+cscoe\+|global-protect/login\.esp|dana-na",
    Software.ROUTER: r"cgi-bin/luci|boaform|hnap1|gponform|setup\.cgi",
    Software.PHP_TOOL: r"vendor/phpunit|_ignition|_profiler/phpinfo|(?:shell|alfa|wso|c99|r57)\.php",
}
# At the root, even the bare name of a console is no article about it.
_AT_ROOT = {
    Software.JOOMLA: "administrator",
    Software.DATABASE_CONSOLE: "php-?my-?admin|pma|myadmin",
}


def _pattern(software: Software) -> str:
    pattern = rf"{_FOLDERS}(?:{_PATHS[software]}){_END}"
    if software in _AT_ROOT:
        pattern += rf"|^/+(?:{_AT_ROOT[software]}){_END}"
    return pattern


ANY_PROBE = "(?i)" + "|".join([_SECRET, *map(_pattern, _PATHS)])  # to find the few targets worth a look
_SECRET_PATTERN = re.compile(_SECRET, re.IGNORECASE)
_PATTERNS = {software: re.compile(_pattern(software), re.IGNORECASE) for software in _PATHS}


def is_secret(target: str | None) -> bool:
    return bool(_SECRET_PATTERN.search((target or "")[:NAME_CHARACTERS]))


def software_of(target: str | None) -> Software:
    """The software that a target belongs to."""
    matching = (software for software, pattern in _PATTERNS.items() if target and pattern.search(target))
    return next(matching, Software.NONE)
