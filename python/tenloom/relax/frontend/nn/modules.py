"""Layers, with PyTorch's arguments and shapes of weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import _spellings, error
from tenloom.relax.frontend.nn import op
from tenloom.relax.frontend.nn._effects import IOEffect, KVCache
from tenloom.relax.frontend.nn._tensor import Parameter, Tensor
from tenloom.relax.frontend.nn.core import Module, ModuleList

__all__ = [
    "GELU",
    "Attention",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "ConvTranspose1D",
    "Embedding",
    "GroupNorm",
    "IOEffect",
    "Identity",
    "KVCache",
    "LayerNorm",
    "Linear",
    "RMSNorm",
    "ReLU",
    "SiLU",
    "TimestepEmbedding",
    "Timesteps",
]


class ReLU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.relu(x)


class SiLU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.silu(x)


class GELU(Module):
    def forward(self, x: Tensor) -> Any:
        return op.gelu(x)


class Identity(Module):
    def forward(self, x: Tensor) -> Any:
        return x


class Linear(Module):
    def __init__(
        self,
        in_features: Any,
        out_features: Any,
        bias: bool = True,
        dtype: str | None = None,
        out_dtype: str | None = None,
    ) -> None:
        self.in_features, self.out_features, self.out_dtype = in_features, out_features, out_dtype
        self.weight = Parameter((out_features, in_features), dtype)
        self.bias = Parameter((out_features,), out_dtype or dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        result = op.matmul(x, op.permute_dims(self.weight), self.out_dtype)
        return result if self.bias is None else result + self.bias

    def to(self, dtype: str | None = None) -> None:
        self.weight.to(dtype)
        if self.bias is not None and self.out_dtype is None:
            self.bias.to(dtype)


class _Convolution(Module):
    _layout: str

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: str | None = None,
        data_layout: str | None = None,
    ) -> None:
        self.in_channels, self.out_channels, self.kernel_size = (
            in_channels,
            out_channels,
            kernel_size,
        )
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        self.data_layout, count = data_layout or self._layout, len(self._layout) - 2
        window = kernel_size if isinstance(kernel_size, list | tuple) else [kernel_size] * count
        self.weight = Parameter((out_channels, in_channels // groups, *window), dtype)
        self.bias = Parameter((out_channels,), dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        convolve = getattr(op, f"conv{len(self._layout) - 2}d")
        geometry = self.stride, self.padding, self.dilation, self.groups
        return convolve(x, self.weight, self.bias, *geometry, self.data_layout)


class Conv1D(_Convolution):
    _layout = "NCW"


class Conv2D(_Convolution):
    _layout = "NCHW"


class Conv3D(_Convolution):
    _layout = "NCDHW"


class ConvTranspose1D(Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        output_padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.in_channels, self.out_channels, self.kernel_size = (
            in_channels,
            out_channels,
            kernel_size,
        )
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        self.dilation, self.groups = dilation, groups
        self.weight = Parameter((in_channels, out_channels // groups, kernel_size), dtype)
        self.bias = Parameter((out_channels,), dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        geometry = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return op.conv1d_transpose(x, self.weight, self.bias, *geometry)


class Embedding(Module):
    def __init__(self, num: Any, dim: Any, dtype: str | None = None) -> None:
        self.num, self.dim, self.weight = num, dim, Parameter((num, dim), dtype)

    def forward(self, x: Tensor) -> Any:
        return op.take(self.weight, x, 0)


class LayerNorm(Module):
    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.normalized_shape, self.eps = normalized_shape, eps
        self.elementwise_affine = elementwise_affine
        shape = (
            normalized_shape if isinstance(normalized_shape, list | tuple) else [normalized_shape]
        )
        self.weight = Parameter(shape, dtype) if elementwise_affine else None
        self.bias = Parameter(shape, dtype) if elementwise_affine else None

    def forward(self, x: Tensor) -> Any:
        return op.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    def __init__(
        self,
        hidden_size: int,
        axes: Any,
        epsilon: float = 1e-5,
        bias: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.axes, self.epsilon = axes, epsilon
        self.weight = Parameter((hidden_size,), dtype)
        self.bias = Parameter((hidden_size,), dtype) if bias else None

    def forward(self, x: Tensor) -> Any:
        result = op.rms_norm(x, self.weight, self.axes, self.epsilon)
        return result if self.bias is None else result + self.bias


class GroupNorm(Module):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: str | None = None,
    ) -> None:
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.weight = Parameter([num_channels], dtype) if affine else None
        self.bias = Parameter([num_channels], dtype) if affine else None

    def forward(self, x: Tensor, channel_axis: int = 1, axes: Sequence[int] | None = None) -> Any:
        return op.group_norm(
            x, self.num_groups, self.weight, self.bias, self.eps, channel_axis, axes
        )


class Timesteps(Module):
    def __init__(
        self, num_channels: int, flip_sin_to_cos: bool = False, downscale_freq_shift: float = 1
    ) -> None:
        self.num_channels, self.flip_sin_to_cos = num_channels, flip_sin_to_cos
        self.downscale_freq_shift = downscale_freq_shift

    def forward(self, x: Tensor) -> Any:
        return op.get_timestep_embedding(
            x, self.num_channels, self.flip_sin_to_cos, self.downscale_freq_shift
        )


class TimestepEmbedding(Module):
    def __init__(
        self,
        in_channels: int,
        time_embed_dim: int,
        act_fn: str = "silu",
        out_dim: int | None = None,
        post_act_fn: str | None = None,
        cond_proj_dim: int | None = None,
    ) -> None:
        if act_fn != "silu" or post_act_fn not in (None, "silu"):
            raise error.ValueError("TimestepEmbedding: the only activation is 'silu'")
        self.linear_1 = Linear(in_channels, time_embed_dim)
        self.cond_proj = Linear(cond_proj_dim, in_channels, bias=False) if cond_proj_dim else None
        self.linear_2 = Linear(time_embed_dim, out_dim or time_embed_dim)
        self.post_act = SiLU() if post_act_fn else Identity()

    def forward(self, sample: Tensor, condition: Tensor | None = None) -> Any:
        if condition is not None:
            if self.cond_proj is None:
                raise error.ValueError("TimestepEmbedding: a condition needs cond_proj_dim")
            sample = sample + self.cond_proj(condition)
        return self.post_act(self.linear_2(op.silu(self.linear_1(sample))))


class Attention(Module):
    """Attention over (batch, length, channels): to itself, or to an encoder's hidden states."""

    def __init__(
        self,
        query_dim: int,
        cross_attention_dim: int | None = None,
        heads: int = 8,
        dim_head: int = 64,
        bias: bool = False,
        norm_num_groups: int | None = None,
        out_bias: bool = True,
        scale_qk: bool = True,
    ) -> None:
        self.heads, self.dim_head, self.scale = heads, dim_head, None if scale_qk else 1.0
        inner, other = heads * dim_head, cross_attention_dim or query_dim
        self.to_q = Linear(query_dim, inner, bias)
        self.to_k, self.to_v = Linear(other, inner, bias), Linear(other, inner, bias)
        self.group_norm = GroupNorm(norm_num_groups, query_dim) if norm_num_groups else None
        self.to_out = ModuleList([Linear(inner, query_dim, out_bias)])

    def forward(
        self,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
    ) -> Any:
        x = self.group_norm(hidden_states, 2, [1]) if self.group_norm else hidden_states
        other = encoder_hidden_states or x
        parts = self.to_q(x), self.to_k(other), self.to_v(other)
        heads = [part.reshape(0, -1, self.heads, self.dim_head) for part in parts]
        mixed = op.scaled_dot_product_attention(*heads, attention_mask, False, self.scale)
        return self.to_out(mixed.reshape(0, -1, self.heads * self.dim_head))


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
