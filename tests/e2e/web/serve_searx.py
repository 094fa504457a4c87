"""Debian's searx on a free loopback port, which it prints. Its one engine is the JSON at the URL in the argument."""

import json
import os
import sys
from pathlib import Path

engine = {
    "name": "loopback",
    "shortcut": "l",
    "engine": "json_engine",
    "enable_http": True,
    "search_url": sys.argv[1] + "?q={query}",
    "results_query": "found",
    "url_query": "link",
    "title_query": "name",
    "content_query": "text",
}
brand = ["git_url", "git_branch", "issue_url", "docs_url", "public_instances", "wiki_url", "twitter_url"]
files = "/usr/share/python3-searx"
settings = {
    "general": {"debug": False, "instance_name": "searx"},
    "brand": dict.fromkeys(brand, ""),
    "search": {
        "safe_search": 0,
        "autocomplete": "",
        "default_lang": "",
        "ban_time_on_fail": 0,
        "max_ban_time_on_fail": 0,
    },
    "server": {"secret_key": "test", "base_url": False, "image_proxy": False, "method": "GET"},
    "ui": {
        "static_path": f"{files}/static",
        "templates_path": f"{files}/templates",
        "default_theme": "oscar",
        "default_locale": "",
    },
    "outgoing": {"request_timeout": 60.0},
    "locales": {"en": "English"},
    "doi_resolvers": {"none": "http://127.0.0.1/"},
    "default_doi_resolver": "none",
    "engines": [engine],
}
Path("searx.json").write_text(json.dumps(settings))
os.environ["SEARX_SETTINGS_PATH"] = "searx.json"

# Importing it reads the settings.
from searx.webapp import app
from werkzeug.serving import make_server

server = make_server("127.0.0.1", 0, app)
print(server.port, flush=True)
server.serve_forever()
