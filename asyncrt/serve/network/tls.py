"""Certificates for the two ports. Both are checked by Python's `ssl`, which says what is wrong."""

import ssl
import tempfile
from pathlib import Path

import grpc

from asyncrt.formats.tensorflow.messages import read_file
from asyncrt.serve.models.config import read_config
from asyncrt.serve.settings import Listening
from asyncrt.values.errors import ProgramError


def http_context(listening: Listening) -> ssl.SSLContext | None:
    if not listening.tls_cert:
        return None
    return _context(*_read_files(listening), listening.tls_cert)


def grpc_credentials(listening: Listening) -> grpc.ServerCredentials | None:
    if source := listening.ssl_config_file:
        config = read_config(source, "SSLConfig")
        chain, key = config.server_cert.encode(), config.server_key.encode()
        authorities = config.custom_ca.encode() if config.client_verify else b""
        if config.client_verify and not authorities:
            raise ProgramError("client_verify needs custom_ca", source)
    elif source := listening.tls_cert:
        chain, key, authorities = _read_files(listening)
    else:
        return None
    _context(chain, key, authorities, source)
    return grpc.ssl_server_credentials([(key, chain)], authorities or None, bool(authorities))


def _read_files(listening: Listening) -> tuple[bytes, bytes, bytes]:
    chain, key = read_file(Path(listening.tls_cert)), read_file(Path(listening.tls_key))
    if not listening.tls_client_ca:
        return chain, key, b""
    if authorities := read_file(Path(listening.tls_client_ca)):
        return chain, key, authorities
    raise ProgramError("the file holds no certificate", listening.tls_client_ca)


def _context(chain: bytes, key: bytes, authorities: bytes, source: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        with tempfile.TemporaryDirectory() as folder:  # `ssl` reads a key only from a file.
            file = Path(folder, "key.pem")
            file.write_bytes(chain + b"\n" + key)
            context.load_cert_chain(file, password="")
        if authorities:
            context.load_verify_locations(cadata=authorities.decode("ascii", "ignore"))
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        message = f"TLS needs certificates and a matching, unencrypted key as PEM text: {error}"
        raise ProgramError(message, source) from None
    return context
