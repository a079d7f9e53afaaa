"""Prints each service of a daemon with its health and methods, learnt through reflection as grpcurl does."""

from client import connect
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

with connect() as channel:
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = DescriptorPool(database)
    for name in database.get_services():
        if name.startswith("vmd."):
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
            methods = (method.name for method in pool.FindServiceByName(name).methods)
            print(name, health.ServingStatus.Name(health.status), *methods)
