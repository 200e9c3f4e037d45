"""The Arrow schema in a Parquet file's metadata, which alone tells categories and durations.

It is a FlatBuffer, laid out as Arrow's Message.fbs and Schema.fbs say. Reading these few fields
spares a dependency on PyArrow.
"""

import base64
import struct

_MESSAGE_HEADER, _SCHEMA_FIELDS = 2, 1  # the numbers of tables' members
_NAME, _TYPE_CODE, _TYPE, _DICTIONARY = 0, 2, 3, 4
_DURATION, _UNITS = 18, ("s", "ms", "us", "ns")


def declared_kinds(encoded: bytes) -> dict[str, str]:
    """Those columns' types, as pandas names them. struct.error if the schema is damaged."""
    data = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]  # past a marker and a length

    def read(form: str, at: int) -> int:
        return int(struct.unpack_from("<" + form, data, at)[0])

    def follow(at: int) -> int:
        return at + read("I", at)

    def member(table: int, number: int) -> int:
        """Where it is, or 0 if it is left out."""
        index, entry = table - read("i", table), 4 + 2 * number
        offset = read("H", index + entry) if entry < read("H", index) else 0
        return offset and table + offset

    fields = follow(member(follow(member(follow(0), _MESSAGE_HEADER)), _SCHEMA_FIELDS))
    kinds = {}
    for place in range(read("I", fields)):
        field = follow(fields + 4 + 4 * place)
        text = follow(member(field, _NAME))
        name = data[text + 4 : text + 4 + read("I", text)].decode(errors="replace")
        if member(field, _DICTIONARY):
            kinds[name] = "category"
        elif read("B", member(field, _TYPE_CODE)) == _DURATION:
            unit = member(follow(member(field, _TYPE)), 0)
            kinds[name] = f"timedelta64[{_UNITS[read('H', unit) % 4] if unit else 'ms'}]"
    return kinds
