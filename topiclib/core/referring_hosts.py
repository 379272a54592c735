"""The search engines, social networks, mail services and assistants, known by their hosts.

Snowplow's list has had no release on PyPI since referer-parser 0.4.1, which knows no assistant.
So this is ours. Any other host is a plain referral. Android names an app in place of a host.
"""

import re

from topiclib.core.channels import Channel

_COUNTRY = r"(?:com|[a-z]{2}|com?\.[a-z]{2})"

# Each pattern matches a whole host, or its end after a dot. The first channel that fits wins.
_HOSTS = {
    Channel.ASSISTANT: r"""
        chatgpt\.com | chat\.openai\.com | claude\.ai | perplexity(?:\.ai)?
        | (?:gemini|bard|notebooklm)\.google\.com | copilot\.(?:microsoft\.com|cloud\.microsoft|com)
        | chat\.deepseek\.com | chat\.mistral\.ai | grok\.com | meta\.ai | poe\.com | you\.com | phind\.com
        | duck\.ai | kimi\.com | chat\.qwen\.ai | doubao\.com | com\.openai\.chatgpt | com\.anthropic\.claude
        | ai\.perplexity\.app\.android
    """,
    Channel.EMAIL: rf"""
        mail\.(?:google|yahoo|yandex|aol|zoho|qq|163|126|naver)\.{_COUNTRY} | inbox\.google\.com
        | outlook\.(?:live|office|office365)\.com | outlook\.cloud\.microsoft | mail\.live\.com
        | safelinks\.protection\.outlook\.com | mail\.proton\.me | mail\.protonmail\.com
        | app\.fastmail\.com | e\.mail\.ru | deref-(?:gmx|web)\.\w+ | navigator\.(?:gmx\.net|web\.de)
        | email\.seznam\.cz | mail\d*\.orange\.fr | com\.google\.android\.gm
        | com\.microsoft\.office\.outlook | ^webmail\..+
    """,
    Channel.SEARCH: rf"""
        ^(?:(?:images|encrypted|scholar|lens|m)\.)?google\.{_COUNTRY}
        | com\.google\.android\.googlequicksearchbox | bing\.com | duckduckgo\.com
        | search\.yahoo\.{_COUNTRY} | ^yahoo\.{_COUNTRY} | ^(?:m\.)?yandex\.{_COUNTRY} | ^ya\.ru
        | ^(?:m\.)?baidu\.com | ecosia\.org | search\.brave\.com | qwant\.com | startpage\.com | kagi\.com
        | search\.naver\.com | search\.daum\.net | search\.seznam\.cz | sogou\.com | ^(?:m\.)?so\.com
        | sm\.cn | ask\.com | search\.aol\.com | go\.mail\.ru | nova\.rambler\.ru | coccoc\.com
        | mojeek\.com | swisscows\.com | metager\.(?:de|org) | dogpile\.com | presearch\.com
        | petalsearch\.com
    """,
    Channel.SOCIAL: rf"""
        facebook\.com | fb\.(?:com|me) | messenger\.com | instagram\.com | threads\.(?:net|com)
        | whatsapp\.com | twitter\.com | x\.com | t\.co | bsky\.app | mastodon\.\w+ | linkedin\.com
        | lnkd\.in | xing\.com | reddit\.com | news\.ycombinator\.com | lobste\.rs | quora\.com
        | pinterest\.{_COUNTRY} | tumblr\.com | youtube\.com | youtu\.be | tiktok\.com | twitch\.tv
        | snapchat\.com | discord\.com | t\.me | telegram\.org | vk\.com | ok\.ru | weibo\.(?:com|cn)
        | zhihu\.com | line\.me | nextdoor\.com | plus\.(?:url\.)?google\.com
        | com\.(?:linkedin|twitter|instagram)\.android | com\.reddit\.frontpage | com\.facebook\.katana
        | com\.pinterest | com\.slack | org\.telegram\.messenger
    """,
}
_PATTERNS = {
    channel: re.compile(rf"(?:^|\.)(?:{hosts})$", re.VERBOSE | re.ASCII) for channel, hosts in _HOSTS.items()
}


def channel_of(host: str) -> Channel:
    """The channel of a host, which is in lower case and has no `www.`."""
    return next((channel for channel, pattern in _PATTERNS.items() if pattern.search(host)), Channel.REFERRAL)
