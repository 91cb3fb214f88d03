"""`tosa-jit verify` on a folder of results."""

import numpy as np
from support.verdicts import write_test

from tosa_jit import Builder, DType


def test_a_folder_is_searched_for_the_files_that_a_backend_writes(cli, tmp_path):
    b = Builder()
    graph = b.build(b.abs(b.input("x", DType.INT32, (1,)), name="y"))
    write_test(tmp_path, graph, [np.int32([-1])], expected_result_file=["right.npy"])
    np.save("right.npy", np.int32([1]))
    for result, status in ((1, 0), (2, 1)):
        np.save("out0.npy", np.int32([result]))
        cli("verify", ".", ".", status=status)
