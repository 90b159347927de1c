"""Verifying an API server's certificate as kubectl does."""

import ssl

from kubernetes.client import ApiClient, Configuration
from urllib3.util import create_urllib3_context


def api_client(configuration: Configuration) -> ApiClient:
    """A client that checks chain, dates and host name. Raises OSError if a certificate does not load."""
    if (configuration.proxy or "").startswith("https:"):
        configuration.proxy_ssl_context = _context(configuration)
    client = ApiClient(configuration)
    load_certificates(client)
    return client


def load_certificates(client: ApiClient) -> None:
    """Read the configuration's files, for every request from now on."""
    pools = client.rest_client.pool_manager
    # The library has no option for a context. Left in, its files would be read again for each connection.
    pools.connection_pool_kw |= {
        "ssl_context": _context(client.configuration),
        **dict.fromkeys(("ca_certs", "cert_file", "key_file")),
    }
    pools.clear()


def _context(configuration: Configuration) -> ssl.SSLContext:
    context = create_urllib3_context(
        cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    )
    # Go does not ask for what RFC 5280 demands of a CA, and older EKS clusters' have no key identifiers.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if configuration.ssl_ca_cert:
        context.load_verify_locations(configuration.ssl_ca_cert)
    else:
        context.load_default_certs()
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    return context
