"""Serves the methods of a class under the SDK's own descriptors, so that no field number is written here."""

import inspect

from google.protobuf.message_factory import GetMessageClass
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler

ARGUMENT_BYTES = 65_536
MESSAGE_BYTES = 4 << 20


def require(holds, message, status=Status.INVALID_ARGUMENT):
    if not holds:
        raise GRPCError(status, message)


def check_arguments(arguments):
    require(sum(map(len, arguments)) <= ARGUMENT_BYTES, "the arguments are too long")


class Service:
    """A method takes the caller's account, the request and the stream. It returns or yields its answers' fields."""

    descriptor = None

    def __init__(self, accounts):
        self.accounts = accounts

    def __mapping__(self):
        return dict(self.route(method) for method in self.descriptor.methods if hasattr(self, method.name))

    def route(self, method):
        function, answer = getattr(self, method.name), GetMessageClass(method.output_type)

        async def handle(stream):
            account = self.authenticate(method.name, stream.metadata)
            account.connections.add(stream.peer._transport)
            request = await stream.recv_message()
            size = request.ByteSize()
            require(size <= MESSAGE_BYTES, "the message is too large", Status.RESOURCE_EXHAUSTED)
            request.DiscardUnknownFields()
            require(request.ByteSize() == size, "the request has a field that Modal does not know")
            if inspect.isasyncgenfunction(function):
                await stream.send_initial_metadata()
                async for fields in function(account, request, stream):
                    await stream.send_message(answer(**fields))
            else:
                await stream.send_message(answer(**await function(account, request, stream) or {}))

        cardinality = Cardinality((method.client_streaming, method.server_streaming))
        handler = Handler(handle, cardinality, GetMessageClass(method.input_type), answer)
        return f"/{self.descriptor.full_name}/{method.name}", handler
