"""Compares the hand-written messages in the given Rust file with the descriptors in Modal's SDK."""

import re
import sys
from pathlib import Path

from google.protobuf import any_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from modal_proto import api_pb2, task_command_router_pb2

# Ours that stand for several of Modal's.
SHARED = {
    "SandboxRequest": [
        f"Sandbox{call}Request" for call in ("Terminate", "Wait", "GetTaskId", "GetCommandRouterAccess")
    ],
    "CommandRouterAccess": ["CommandRouterAccess", "SandboxGetCommandRouterAccessResponse"],
}
files = [module.DESCRIPTOR for module in (api_pb2, task_command_router_pb2, any_pb2)]
messages = {name.lower(): message for file in files for name, message in file.message_types_by_name.items()}
enums = [enum for file in files for enum in file.enum_types_by_name.values()]
enums += [*api_pb2.GenericResult.DESCRIPTOR.enum_types, *api_pb2.NetworkAccess.DESCRIPTOR.enum_types]
constants = {value.name: value.number for enum in enums for value in enum.values}

source, checked = Path(sys.argv[1]).read_text(), 0
for name, number in re.findall(r"pub const (\w+): i32 = (\d+)", source):
    assert constants[name] == int(number), name
for struct, body in re.findall(r"pub struct (\w+) \{(.*?)\}", source, re.DOTALL):
    for kind, options, tag, name, rust in re.findall(r'prost\((\w+)(.*)tag = "(\d+)"\)\]\s+pub (\w+): (.*),', body):
        for theirs in SHARED.get(struct, [struct]):
            field = messages[theirs.lower()].fields_by_name[name]
            their_kind = (
                FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower().replace("enum", "int32")
            )
            assert (int(tag), kind, "repeated" in options) == (field.number, their_kind, field.is_repeated), (
                field.full_name
            )
            assert not field.message_type or f"<{field.message_type.name}>" in rust, field.full_name
        checked += 1
assert checked == source.count("#[prost("), "a field was not understood"
print(f"{checked} fields agree")
