"""What TensorFlow Serving's API says about a model: its status and its metadata."""

from typing import Any

from asyncrt.serve.apis.call import Call
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.models.requests import ModelSpec
from asyncrt.serve.status import Code, StatusError


def model_status(call: Call, spec: ModelSpec) -> Any:
    """Return a GetModelStatusResponse. A label is ignored, as it is in TensorFlow Serving."""
    versions = call.model(spec.name, spec.version).versions()
    reply = API_SCHEMA.new("GetModelStatusResponse")
    for version in versions:
        if spec.version in (None, version.number):
            entry = reply.model_version_status.add(version=version.number, state=version.state)
            entry.status.error_code = version.error.code if version.error else Code.OK
            entry.status.error_message = version.error.message if version.error else ""
    if not reply.model_version_status:
        which = "any versions" if spec.version is None else f"version {spec.version}"
        raise StatusError(Code.NOT_FOUND, f"Could not find {which} of model {spec.name}")
    return reply


def model_metadata(call: Call, spec: ModelSpec) -> Any:
    """Return a GetModelMetadataResponse."""
    servable = call.use(spec.name, spec.version, spec.label)
    reply = API_SCHEMA.new("GetModelMetadataResponse")
    reply.model_spec.name = servable.model
    reply.model_spec.version.value = servable.number
    reply.metadata["signature_def"].Pack(servable.signature_defs)
    return reply
