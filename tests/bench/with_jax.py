"""The workloads in JAX, always under jax.jit, with lax control flow."""

import harness
import jax
import jax.numpy as jnp
from harness import HEADS, LAYERS, TOKENS, VOCABULARY, WIDTH
from jax import lax

jax.config.update("jax_platforms", "cuda" if harness.DEVICE == "gpu" else "cpu")
jax.config.update("jax_default_matmul_precision", "highest")


def branchy(x, y):
    for t in range(8):
        arms = [
            lambda x, y: (x * x + 3, y * 0.9),
            lambda x, y: (x - (y + x / 8), y + x / 8),
            lambda x, y, t=t: (x * y - t, y * 0.9),
        ]
        x, y = lax.switch((x[0] > 1).astype(int) + (x[0] > 10), arms, x, y)
    return (x * y)[0]


def chain(x, y, bias):
    z = jnp.tanh(x * y + bias) * jax.nn.sigmoid(x - y) + jax.nn.relu(x) * 0.5
    centred = z - z.mean(1, keepdims=True)
    return jnp.sqrt((centred * centred).mean(1)).mean()


def dense(p, x):
    return x @ next(p).T + next(p)


def norm(p, x):
    return jax.nn.standardize(x, epsilon=1e-5) * next(p) + next(p)


def mlp(p, x):
    return dense(p, jnp.tanh(dense(p, jnp.tanh(dense(p, x)))))


def gru(p, xs):
    cell = [next(p) for _ in range(4)]

    def advance(state, x):
        a, b = dense(iter(cell[:2]), x), dense(iter(cell[2:]), state)
        reset = jax.nn.sigmoid(a[:, :64] + b[:, :64])
        keep = jax.nn.sigmoid(a[:, 64:128] + b[:, 64:128])
        return keep * state + (1 - keep) * jnp.tanh(a[:, 128:] + reset * b[:, 128:]), None

    return dense(p, lax.scan(advance, jnp.zeros((xs.shape[1], 64)), xs)[0])


def lenet(p, x):
    for _ in range(2):
        x = jax.nn.relu(lax.conv(x, next(p), (1, 1), "VALID") + next(p)[:, None, None])
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return dense(p, jax.nn.relu(dense(p, jax.nn.relu(dense(p, x.reshape(-1, 400))))))


def transformer(p, tokens):
    x = next(p)[tokens]
    for _ in range(LAYERS):
        q, k, v = jnp.moveaxis(dense(p, norm(p, x)).reshape(-1, TOKENS, 3, HEADS, WIDTH // HEADS), 2, 0)
        x = x + dense(p, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
        x = x + dense(p, jax.nn.gelu(dense(p, norm(p, x))))
    return dense(p, x).reshape(-1, VOCABULARY)


def layers(*sizes):
    return [shape for size in sizes for shape in ((size[1], size[0]), (size[1],))]


NORM = [(WIDTH,), (WIDTH,)]
BLOCK = NORM + layers((WIDTH, 3 * WIDTH), (WIDTH, WIDTH)) + NORM + layers((WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH))
MODELS = {
    "mlp": (mlp, layers((32, 64), (64, 64), (64, 10))),
    "gru": (gru, layers((64, 192), (64, 192), (64, 10))),
    "lenet": (lenet, [(6, 1, 5, 5), (6,), (16, 6, 5, 5), (16,)] + layers((400, 120), (120, 84), (84, 10))),
    "transformer": (transformer, [(VOCABULARY, WIDTH)] + BLOCK * LAYERS + layers((WIDTH, VOCABULARY))),
}


def build():
    if harness.WORKLOAD == "branchy":
        return jax.jit(jax.grad(branchy, 1))
    if harness.WORKLOAD == "chain":
        return jax.jit(chain)
    model, shapes = MODELS["mlp" if harness.WORKLOAD == "policy" else harness.WORKLOAD]
    weights = [jnp.asarray(w) for w in harness.weights(shapes)]
    if harness.WORKLOAD == "policy":
        return jax.jit(lambda x: model(iter(weights), x).max())

    def loss(weights, x, y):
        return -jnp.take_along_axis(jax.nn.log_softmax(model(iter(weights), x)), y[:, None], 1).mean()

    def adam(state, x, y):
        weights, mean, square, t = state
        value, gradients = jax.value_and_grad(loss)(weights, x, y)
        mean = [0.9 * m + 0.1 * g for m, g in zip(mean, gradients)]
        square = [0.999 * s + 0.001 * g * g for s, g in zip(square, gradients)]
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        weights = [w - rate * m / (jnp.sqrt(s) + 1e-8) for w, m, s in zip(weights, mean, square)]
        return (weights, mean, square, t + 1), value

    update = jax.jit(adam, donate_argnums=0)
    state = weights, [jnp.zeros_like(w) for w in weights], [jnp.zeros_like(w) for w in weights], jnp.float32(1)

    def train(x, y):
        nonlocal state
        state, value = update(state, x, y)
        return value

    return train


arguments = [jnp.asarray(array) for array in harness.inputs()]
run = build()
harness.measure(lambda: run(*arguments).item())
