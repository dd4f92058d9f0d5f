// Requests to the server. The token is kept for this tab, and never goes into a URL.

const dialog = document.getElementById("login");
let asking = null;

export const hasToken = () => sessionStorage.getItem("token") !== null;

function askForToken() {
  asking ??= new Promise((resolve) => {
    const field = document.getElementById("token");
    const reason = hasToken() ? "That token was not accepted." : "This server needs a token.";
    document.getElementById("login-reason").textContent = reason;
    field.value = "";
    dialog.onclose = () => {
      const token = field.value.trim().replace(/[^!-~]/g, "?");
      if (token) sessionStorage.setItem("token", token);
      asking = null;
      resolve(Boolean(token));
    };
    dialog.showModal();
  });
  return asking;
}

async function request(path, signal, accept = "*/*") {
  for (;;) {
    const headers = { accept };
    if (hasToken()) headers.authorization = `Bearer ${sessionStorage.getItem("token")}`;
    const reply = await fetch(path, { headers, signal }).catch((error) => {
      throw signal?.aborted ? error : new Error("The server does not answer. Is it running?");
    });
    if (reply.ok) return reply;
    if (reply.status === 401 && (await askForToken())) continue;
    const problem = await reply.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The server answered ${reply.status}.`);
  }
}

export async function listSamples(search, limit) {
  return (await request(`v1/samples?${new URLSearchParams({ search, limit, brief: true })}`)).json();
}

export async function describeSample(name) {
  return (await request(`v1/samples/${encodeURIComponent(name)}`)).json();
}

// Colons and commas are legal in a query, and keep regions readable.
export const queryText = (query) => String(new URLSearchParams(query)).replace(/%3A|%2C/g, decodeURIComponent);
export const matrixPath = (query) => `v1/matrix?${queryText(query)}`;

// A float32 window: its manifest, its values, and the bytes of its npy file.
export async function fetchMatrix(query, signal) {
  const reply = await request(matrixPath(query), signal, "application/vnd.hicserve.framed");
  const bytes = new Uint8Array(await reply.arrayBuffer());
  const lineEnd = bytes.indexOf(10);
  const manifest = JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd)));
  const npy = bytes.slice(lineEnd + 1);
  const values = new Float32Array(npy.buffer, 10 + npy[8] + 256 * npy[9]);
  return { manifest, values, npy };
}
