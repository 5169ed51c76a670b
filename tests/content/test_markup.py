import pytest

from tapedeck.content.format_detection import read_body


@pytest.mark.parametrize(
    ("body", "format"),
    [
        (b'<?xml version="1.0"?><data><Id>1</Id></data>', "xml"),
        (b'<ListQueuesResponse xmlns="urn:q"><Url>a</Url></ListQueuesResponse>', "xml"),
        (b'<soap-env:Envelope xmlns:soap-env="urn:s"/>', "xml"),
        (b'<?xml version="1.0"?><html><body/></html>', "html"),
        (b"<DIV><p>a</p></DIV>", "html"),
        (b"<turbo-frame><p>a</p></turbo-frame>", "html"),
        (b"<Result>a<br></Result>", "html"),
    ],
)
def test_xml_that_is_labelled_as_html_is_read_as_xml(body, format):
    assert read_body(body, "text/html; charset=utf-8")[0].format.name == format
