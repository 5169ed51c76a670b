"""Some parts of the model are copied into a stored format by the names of their fields.

A field that only one side has would be dropped from the file without an error, so both must have the same.
"""

import pytest
from msgspec import inspect

from tapedeck.model.exchange import Signature
from tapedeck.model.suite import AcceptedChange, Mapped, Noise, Secret
from tapedeck.report.files import format1 as report_format
from tapedeck.results.report import Report
from tapedeck.storage.suite import format3 as suite_format
from tapedeck.storage.suite import stored_messages
from tapedeck.storage.tape import format2 as tape_format


def field_names(info):
    """The names of a struct's fields, each with those of the structs inside it."""
    match info:
        case inspect.StructType():
            return [{field.name: field_names(field.type) for field in info.fields}]
        case inspect.UnionType():
            return [names for member in info.types for names in field_names(member)]
        case inspect.CollectionType():
            return field_names(info.item_type)
    return []


@pytest.mark.parametrize(
    ("model", "stored"),
    [
        (Report, report_format.StoredReport),
        (Signature, tape_format.StoredSignature),
        (Signature, stored_messages.StoredSignature),
        (Noise, stored_messages.StoredNoise),
        (Secret, suite_format.StoredSecret),
        (Mapped, suite_format.StoredMapped),
        (AcceptedChange, suite_format.StoredAcceptedChange),
    ],
)
def test_a_struct_that_is_copied_by_name_has_the_fields_of_its_stored_form(model, stored):
    assert field_names(inspect.type_info(model)) == field_names(inspect.type_info(stored)) != []
