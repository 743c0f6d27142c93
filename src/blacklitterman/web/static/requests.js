// Requests to the server. A failure resolves to `{errors, isDisconnected}`, and an aborted
// request to `{isAborted}`. Neither rejects.

const createFailure = (message, isDisconnected) => ({
  errors: [{ message, fields: [], remedies: [] }],
  isDisconnected,
});

/** Posts the JSON text `body`, or sends a GET request if it is undefined. */
export async function requestJson(path, body, options = {}) {
  try {
    const method = body === undefined ? "GET" : "POST";
    const headers = { "content-type": "application/json" };
    const response = await fetch(path, { method, headers, body, ...options });
    if (response.ok) return await response.json();
    if (response.status === 403) {
      return createFailure("The token has changed. Open the address that bl serve printed.", true);
    }
    return createFailure(`The server returned HTTP ${response.status}. See its terminal.`, false);
  } catch {
    if (options.signal?.aborted) return { isAborted: true };
    return createFailure("The server is not responding. Check that bl serve is running.", true);
  }
}

export const formatErrors = (errors) => errors.map(({ message }) => message).join(" ");
