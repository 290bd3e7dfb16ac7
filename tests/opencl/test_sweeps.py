"""The sweeps of sizes, extreme values and random graphs that CpuAcc's kernels get, on GpuAcc's."""

import sys

import pytest

from ..cpu import harness as cpu
from ..cpu import (
    test_elementwise,
    test_fusion,
    test_gemm,
    test_movement,
    test_norms,
    test_random_graphs,
    test_rarer_layers,
    test_reductions,
    test_windows,
)
from ..transformers import test_recognition
from .harness import check

# The others are about CpuAcc's choice of kernels, or about types that GpuAcc leaves to it.
_SWEEPS = {
    test_elementwise: """
        function_of_floats_of_every_size function arithmetic arithmetic_on_nan_and_infinity
        integers_over_their_whole_range comparison_and_selection conversion
        quantizing_rounds_halves_away_from_zero cast""",
    test_fusion: """
        any_transposes_around_a_product a_matrix_times_its_own_transpose additions_that_are_no_plain_residual
        a_clamp_before_a_residual_stays_before_it a_mask_of_one_column_is_no_row_of_a_softmax""",
    test_movement: """
        transpose strided_slice pad tile split_and_join_in_another_order gather gather_nd
        scatter_adds_updates_that_collide a_result_that_lies_in_an_output_can_be_read_again_and_joined_twice
        a_view_keeps_its_memory_while_later_steps_need_room updating_a_slice_leaves_the_original_alone""",
    test_gemm: """
        fully_connected convolution depthwise depthwise_with_a_multiplier padding_far_wider_than_the_window
        the_largest_sums_are_exact huge_biases float16_weights dynamic_range_convolution product_of_two_inputs
        nan_and_infinity_reach_only_the_windows_that_hold_them""",
    test_norms: """
        a_layer_or_rms_norm_is_one_step a_group_norm_of_pixels_is_one_step a_norm_over_any_axes_is_right
        a_variance_by_moments_does_not_lose_a_small_spread a_nan_spoils_only_its_own_block gelu_is_one_function""",
    test_random_graphs: "a_graph_equals_its_layers_run_one_by_one",
    test_rarer_layers: "update_at_a_computed_start",
    test_recognition: """
        tensorflow_with_a_padding_mask grouped_heads_over_a_cache slices_of_one_product near_misses_keep_their_meaning
        rows_that_a_fill_hides_wholly_are_as_in_a_softmax rotary_embeddings_read_and_write_through_transposes
        rotary_embeddings_that_turn_neighbours""",
    test_reductions: """
        reduction product long_mean reduction_of_nan_and_infinity search_finds_the_first_of_equals
        search_among_nan_and_infinity softmax softmax_of_nan_and_infinity log_softmax l2_normalization""",
    test_windows: "pool l2_pool pool_of_nan_and_infinity pool_of_the_whole_image resize",
}
globals().update(
    {f"test_{name}": vars(module)[f"test_{name}"] for module in _SWEEPS for name in _SWEEPS[module].split()}
)
x, built = test_movement.x, test_fusion.built


@pytest.fixture(autouse=True)
def on_the_gpu(gpu, request, monkeypatch):
    monkeypatch.setattr(sys.modules[request.function.__module__], "check", check)
    monkeypatch.setattr(cpu.Loaded.__init__, "__defaults__", ("GpuAcc", *cpu.Loaded.__init__.__defaults__[1:]))


def test_a_pattern_is_fused(drawn, built):
    """Copies pad the channels to a multiple of four."""
    drawn.steps = drawn.steps or 3
    assert len([kernel for kernel in check(drawn) if kernel != "copy"]) == built[1]
