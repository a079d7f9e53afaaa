"""Shows the state, collections and threads of a hosted service, through the vmd.v1 API.

Usage: python client.py SERVICE, with VMD_ADDR, and for TCP also VMD_TOKEN and VMD_CA.
docs/api.md says how to generate the vmd.v1 package.
"""

import os
import sys
from pathlib import Path

import grpc
from vmd.v1 import attach_pb2, attach_pb2_grpc, services_pb2, services_pb2_grpc


def connect() -> grpc.Channel:
    address = os.environ["VMD_ADDR"]
    if address.startswith("unix:"):
        # Left alone, gRPC would send the socket's path as the host's name, which HTTP/2 forbids.
        return grpc.insecure_channel(address, options=[("grpc.default_authority", "localhost")])
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(Path(os.environ["VMD_CA"]).read_bytes()),
        grpc.access_token_call_credentials(os.environ["VMD_TOKEN"]),
    )
    return grpc.secure_channel(address, credentials)


def show(channel: grpc.Channel, name: str) -> None:
    services = services_pb2_grpc.ServicesStub(channel)
    service = services.GetService(services_pb2.GetServiceRequest(name=name))
    print(f"{name}: {services_pb2.Service.State.Name(service.state)}, pid {service.pid}")

    attach = attach_pb2_grpc.AttachStub(channel)
    request = attach_pb2.StreamCountersRequest(vm=name, names=["sun.gc.collector."], count=1)
    for sample in attach.StreamCounters(request):
        counts = (counter.number for counter in sample.counters if counter.name.endswith(".invocations"))
        print(f"collections: {sum(counts)}")

    for thread in attach.GetThreadDump(attach_pb2.GetThreadDumpRequest(vm=name)).threads:
        if thread.frames:
            top = thread.frames[0]
            print(f"{thread.name}: {thread.state} in {top.class_name}.{top.method}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        with connect() as channel:
            show(channel, sys.argv[1])
    except KeyError as unset:
        sys.exit(f"set {unset.args[0]}")
    except grpc.RpcError as error:
        sys.exit(error.details())


if __name__ == "__main__":
    main()
