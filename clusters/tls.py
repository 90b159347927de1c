"""Verifying an API server's certificate as kubectl does."""

import ssl

from kubernetes.client import ApiClient, Configuration
from urllib3.util import create_urllib3_context


def api_client(configuration: Configuration) -> ApiClient:
    """A client that checks chain, dates and host name. Raises OSError if a certificate does not load."""
    if (configuration.proxy or "").startswith("https:"):
        configuration.proxy_ssl_context = _context(configuration)
    client = ApiClient(configuration)
    # The library has no option for a context. Left in, its files would be read again for each connection.
    client.rest_client.pool_manager.connection_pool_kw |= {
        "ssl_context": _context(configuration),
        **dict.fromkeys(("ca_certs", "cert_file", "key_file")),
    }
    return client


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
