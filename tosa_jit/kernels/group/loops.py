"""The loop nest of groups."""

from tosa_jit.kernels.blocks import FRAME_BYTES, STAGED
from tosa_jit.kernels.codegen.intrinsics import call, record, words
from tosa_jit.kernels.group import Fixup, GroupArgs, Stage


def group(args: int, chunk: int, frame: int) -> int:
    """Take one band through every stage. The frame remembers the batch entry that the thread has prepared."""
    job, table, prepared = record(GroupArgs, args, 0), frame + FRAME_BYTES, words(frame)[STAGED]
    batch, row = chunk // job.bands, min(chunk % job.bands * job.band_rows, job.rows - job.band_rows)
    template, own = words(job.template), words(table)
    if prepared < 0:
        for index in range(job.words):
            own[index] = template[index]
    for index in range(job.all_fixups if prepared < 0 else job.moving_fixups):
        fixup = record(Fixup, job.fixups, index)
        distance = batch * fixup.batch_bytes + row * fixup.row_bytes
        own[fixup.place] = template[fixup.place] + (fixup.address if fixup.address else frame) + distance

    words(frame)[STAGED], stage_frame = batch, frame + job.stage_frame
    for index in range(job.batch_stages if prepared == batch else 0, job.all_stages):
        stage = record(Stage, table, index)
        words(stage_frame)[STAGED] = -1
        for block in range(stage.chunks):
            call(stage.nest, stage.args, block, stage_frame)
    return 0
