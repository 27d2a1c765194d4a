"""Auditing a frame, and reading what its report says."""

import html
import re

import evenhand


def audited(rows, columns, **settings):
    settings = {"positive": 1, "protected": {"sex": "Male"}, **settings}
    return evenhand.audit(rows, columns=columns, **settings)


def by_group(result, table):
    return result.table(table).set_index("group")


def report_text(result):
    page = result.to_html().split("</style>")[-1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
