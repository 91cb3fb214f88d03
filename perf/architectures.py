"""Networks unlike those of the zoo."""

from collections.abc import Callable

from perf.layers import Net, Tensor


def encoder_decoder(n: Net, x: Tensor) -> Tensor:
    skips = []
    for width in (16, 32, 64):
        skips.append(n.conv(n.conv(x, width, 3, 3), width, 3, 3))
        x = n.max_pool(skips[-1], 2, 2)
    x = n.conv(x, 128, 3, 3)
    for skip, size in zip(reversed(skips), (4, 2, 2), strict=True):
        x = n.conv(n.concat(n.up_conv(x, skip.shape[-1], size), skip), skip.shape[-1], 3, 3)
    return n.conv(x, 4, 1, 1, relu=False)


def video(n: Net, x: Tensor) -> Tensor:
    x = n.conv(x, 24, 3, 5, 5, stride=2)
    for width in (48, 96):
        x = n.add(x, n.conv(n.conv(x, width, 1, 3, 3), x.shape[-1], 3, 1, 1, relu=False))
        x = n.conv(x, width, 3, 3, 3, stride=2)
    return x


def _gated(n: Net, x: Tensor, hidden: int) -> Tensor:
    gate = n.dense(x, hidden)
    return n.dense(n.mul(n.mul(gate, n.sigmoid(gate)), n.dense(x, hidden)), x.shape[-1])


def language_block(n: Net, x: Tensor) -> Tensor:
    (_, tokens, width), depth = x.shape, 64
    normal = n.layer_norm(x)
    query, key, value = (
        n.transpose(n.reshape(n.dense(normal, width), tokens, width // depth, depth), *perms)
        for perms in [(1, 0, 2), (1, 2, 0), (1, 0, 2)]
    )
    heads = n.matmul(n.softmax(n.matmul(query, key), depth**-0.5), value)
    x = n.add(x, n.dense(n.reshape(n.transpose(heads, 1, 0, 2), *x.shape), width))
    return n.add(x, _gated(n, n.layer_norm(x), width * 8 // 3))


def language_one_token(n: Net, x: Tensor) -> Tensor:
    return n.add(x, _gated(n, n.layer_norm(x), 2048))


def branches(n: Net, x: Tensor) -> Tensor:
    x = n.max_pool(n.conv(x, 48, 3, 3, stride=2), 3, 2)
    for width in (32, 48, 64):
        wide = n.conv(n.conv(x, width // 2, 1, 1), width, 5, 5)
        crossed = n.conv(n.conv(n.conv(x, width, 1, 1), width, 1, 7), width, 7, 1)
        x = n.concat(n.conv(x, width, 1, 1), wide, crossed, n.conv(n.max_pool(x, 3, 1), width // 2, 1, 1))
    return n.conv(n.mean_pool(x), 100, 1, 1, relu=False)


def odd_channels(n: Net, x: Tensor) -> Tensor:
    for width in (13, 27, 51):
        x = n.conv(x, width, 3, 3, stride=2)
        inner = n.conv(n.conv(x, 3 * width + 2, 1, 1), None, 3, 3)
        gate = n.sigmoid(n.conv(n.conv(n.mean_pool(inner), 7, 1, 1), inner.shape[-1], 1, 1, relu=False))
        x = n.add(x, n.conv(n.mul(inner, gate), width, 1, 1, relu=False))
    return n.conv(n.upsample(x), 19, 3, 3, relu=False)


def large_kernels(n: Net, x: Tensor) -> Tensor:
    x = n.conv(x, 48, 11, 11, stride=4)
    for kernel in [(7, 7), (13, 13), (1, 21), (21, 3)]:
        x = n.add(x, n.conv(n.conv(x, None, *kernel), 48, 1, 1, relu=False))
    return n.conv(n.conv(n.conv(x, 32, 3, 9), 32, 3, 3, dilation=6), 16, 4, 6, relu=False)


def batch_of_eight(n: Net, x: Tensor) -> Tensor:
    for width, stride in [(32, 1), (64, 2), (128, 2)]:
        x = n.conv(x, width, 3, 3, stride=stride)
        x = n.add(x, n.conv(n.conv(x, width, 3, 3), width, 3, 3, relu=False))
    return n.conv(n.mean_pool(x), 100, 1, 1, relu=False)


INPUT_SHAPES: dict[Callable[[Net, Tensor], Tensor], tuple[int, ...]] = {
    encoder_decoder: (1, 128, 128, 3),
    video: (1, 16, 64, 64, 3),
    language_block: (1, 192, 384),
    language_one_token: (1, 1, 768),
    branches: (1, 139, 139, 3),
    odd_channels: (1, 211, 173, 3),
    large_kernels: (1, 224, 224, 3),
    batch_of_eight: (8, 32, 32, 3),
}
