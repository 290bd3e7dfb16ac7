"""Small models that take many shapes."""

from ..cpu.models import convolve


def any_size(model, shape, free, type="float32"):
    """An input whose first `free` dimensions are unknown."""
    return model.input(shape, type, signature=(*[-1] * free, *shape[free:]))


def cnn(model, blocks=2, type="float32"):
    """From [N, H, W, 3] to [N, 16], through inverted residual blocks."""
    x = convolve(model, any_size(model, (1, 16, 16, 3), 3, type), 3, 16, size=3, stride=(2, 2), activation="RELU")
    for _ in range(blocks):
        wide = convolve(model, convolve(model, x, 16, 48, activation="RELU6"), 48, size=3, activation="RELU6")
        x = model.op("ADD", [x, convolve(model, wide, 48, 16)], model.tensor(type))
    x = model.op("MAX_POOL_2D", [x], padding="SAME", stride_h=2, stride_w=2, filter_height=3, filter_width=3)
    return model.op("MEAN", [x, [1, 2]], model.tensor(type))


def dense(model, x, inputs, outputs):
    weights = model.constant((outputs, inputs), low=-(inputs**-0.5), high=inputs**-0.5)
    return model.op("FULLY_CONNECTED", [x, weights, model.constant((outputs,))], keep_num_dims=True)


def attention(model, blocks=2):
    """Over [N, length, 32]."""
    x = any_size(model, (1, 4, 32), 2)
    for _ in range(blocks):
        queries, keys, values = (dense(model, x, 32, 32) for _ in range(3))
        weights = model.op("SOFTMAX", [model.op("BATCH_MATMUL", [queries, keys], adj_y=True)], beta=0.2)
        x = model.op("TANH", [model.op("ADD", [x, model.op("BATCH_MATMUL", [weights, values])])])
    return x


def picture(rng):
    return rng.uniform(-2, 2, (rng.integers(1, 4), *rng.integers(5, 40, 2), 3)).astype("f4")


def sentence(rng):
    return rng.uniform(-2, 2, (rng.integers(1, 4), rng.integers(1, 90), 32)).astype("f4")


STREAMS = {"cnn": (cnn, picture), "attention": (attention, sentence)}
