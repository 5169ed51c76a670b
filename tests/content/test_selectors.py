import pytest

from tapedeck.content.selectors import compile_selector
from tapedeck.content.view import View
from tapedeck.errors import ConfigError
from tapedeck.model.rules import Ignore
from tests import kit


def selected(path, body):
    view = View(kit.response(body))
    return [view.get(found) for found in compile_selector(Ignore(path=path, reason="unread"))(view.tree)]


@pytest.mark.parametrize(
    "path",
    ['$["k8s.pod-name"]', "$['k8s.pod-name']", '$.items[?@.host=="api.my-site.com"].n', "$.by-name.n", "$..in-use"],
)
def test_a_name_with_a_dash_is_found_in_quotes_and_without(path):
    items = [{"host": "api.my-site.com", "n": 1}, {"host": "other", "n": 2}]
    assert selected(path, {"k8s.pod-name": 1, "items": items, "by-name": {"n": 1, "in-use": 1}}) == [1]


@pytest.mark.parametrize(("path", "value"), [("/a/@xml:lang", "en"), ('/a/["@{urn:x}id"]', "7"), ("/a/x:b/@n", "2")])
def test_an_attribute_with_a_namespace_is_found_by_the_address_that_reports_give(path, value):
    assert selected(path, '<a xmlns:x="urn:x" xml:lang="en" x:id="7"><x:b n="2"/></a>') == [value]


def test_xpath_has_no_position_0():
    with pytest.raises(ConfigError, match="cannot be read"):
        selected("/a/i[0]", "<a><i/><i/></a>")
