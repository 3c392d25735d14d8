"""Telling apart the volumes that share a series: time points, echoes, contrast phases, and passes that only meet."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.volume import FourthAxis
from fastseg.io.dicom import stack
from fastseg.io.dicom.headers import DicomFrame, code, group, number, raw

# Each tag, and the functional group that holds it in an enhanced image.
_CHANNEL_TAGS = {
    "EchoNumbers": "MREchoSequence",
    "EchoTime": "MREchoSequence",
    "EffectiveEchoTime": "MREchoSequence",
    "DiffusionBValue": "MRDiffusionSequence",
}
_PHASE_TAGS = {
    "TemporalPositionIdentifier": "FrameContentSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "NominalPercentageOfCardiacPhase": "CardiacSynchronizationSequence",
    "NominalPercentageOfRespiratoryPhase": "RespiratorySynchronizationSequence",
}
_DELAY_TAGS = {  # these may differ between the slices of one volume
    "TriggerTime": "CardiacSynchronizationSequence",
    "NominalCardiacTriggerDelayTime": "CardiacSynchronizationSequence",
    "FrameReferenceTime": "FrameContentSequence",
}
_ACQUISITION_TAGS = {"AcquisitionNumber": "FrameContentSequence", "FrameAcquisitionNumber": "FrameContentSequence"}
_KIND_TAGS = {
    "ImageType": "MRImageFrameTypeSequence",
    "FrameType": "MRImageFrameTypeSequence",
    "ConvolutionKernel": "CTReconstructionSequence",
}

# Judgements about scanners, not tuned on data.
_PAUSE_S = 5.0  # between contrast phases; slices of one pass follow each other sooner
_MOST_OVERLAP = 0.25  # of the shorter of two passes that only meet
_MOST_REPEATED = 0.1  # of a volume's positions
_ALTERNATING = 0.8

Key = tuple[float | str, ...]


@dataclass(frozen=True, eq=False)
class Phases:
    """For each volume, its planes in order along the normal. The frames of a plane should be copies of each other."""

    volumes: list[list[list[DicomFrame]]]
    fourth_axis: FourthAxis | None = None
    notes: list[str] = field(default_factory=list)


def split(frames: list[DicomFrame]) -> Phases:
    """Sort parallel frames into volumes, by their positions and by the tags that vary among them."""
    channel, phase, delay, acquisition, kind = (
        _keys(frames, tags) for tags in (_CHANNEL_TAGS, _PHASE_TAGS, _DELAY_TAGS, _ACQUISITION_TAGS, _KIND_TAGS)
    )
    pauses = _pauses_before(frames)
    in_pass = {one: (phase[one], channel[one], acquisition[one], pauses[one], kind[one]) for one in frames}
    planes = stack.by_plane(frames)
    images = [_grouped(plane, {one: (phase[one], delay[one], in_pass[one]) for one in plane}) for plane in planes]
    notes: list[str] = []
    if len(set(map(len, images))) == 1 and len(images[0]) > 1:
        volumes = [list(volume) for volume in zip(*images, strict=True)]
        firsts = [copies[0] for copies in images[0]]
    else:
        chains = _chains(_grouped(frames, in_pass), notes)
        if len(chains) > 1 and _is_one_mr_volume(images) and len({(channel[f], phase[f]) for f in frames}) == 1:
            chains = [frames]
        chains.sort(key=lambda chain: in_pass[chain[0]])
        volumes, firsts = [stack.by_plane(chain) for chain in chains], [chain[0] for chain in chains]
    in_time = len({(phase[one], delay[one]) for one in firsts}) > 1
    in_kind = len({(channel[one], kind[one]) for one in firsts}) > 1
    return Phases(volumes, None if in_time == in_kind else "frames" if in_time else "channels", notes)


def check_repeats(repeated: int, planes: int, most: int) -> list[str]:
    """A note if a few positions hold different images, as where two passes meet; an error if more do."""
    if repeated > (max(1, _MOST_REPEATED * planes) if planes > 2 else 0):
        raise InputError(
            f"{most} different images share one position, and the headers do not sort them into time points, "
            "echoes or phases, so this is not a single 3D volume"
        )
    return [f"{repeated} of the positions have a second, different slice, which was left out"] if repeated else []


def check_not_interleaved(array: np.ndarray) -> None:
    """Catch two phases that no tag tells apart: nearly every slice is more like the next but one than like the next."""
    if array.shape[2] < 6:
        return
    step = max(1, min(array.shape[:2]) // 32)
    sample = array[::step, ::step].astype(np.float32)
    near, far = (np.abs(sample[..., gap:] - sample[..., :-gap]).mean(axis=(0, 1)) for gap in (1, 2))
    if np.mean(far < _ALTERNATING * np.minimum(near[:-1], near[1:])) > _ALTERNATING:
        raise InputError("its slices alternate between two phases: put each phase in a folder of its own")


def _keys(frames: list[DicomFrame], tags: dict[str, str]) -> dict[DicomFrame, Key]:
    """Each frame's values of those tags that vary. Only these are converted, which is what takes time."""
    columns: list[list[float | str]] = []
    for keyword, holder in tags.items():
        holders = [group(frame.header.dataset, frame.index, holder) for frame in frames]
        if len({str(raw(dataset, keyword)) for dataset in holders}) > 1:
            values = [dataset.get(keyword) for dataset in holders]
            numeric = all(value in (None, "") or isinstance(value, int | float) for value in values)
            columns.append([float(value or 0) if numeric else str(value) for value in values])
    return {frame: tuple(column[index] for column in columns) for index, frame in enumerate(frames)}


def _pauses_before(frames: list[DicomFrame]) -> dict[DicomFrame, int]:
    """How many times the scanner had paused when each frame was taken."""
    clocks = [code(frame.header.dataset, "AcquisitionTime").replace(":", "")[:6] for frame in frames]
    if not all(len(clock) == 6 and clock.isdecimal() for clock in clocks):
        return dict.fromkeys(frames, 0)
    seconds = [3600 * int(clock[:2]) + 60 * int(clock[2:4]) + int(clock[4:]) for clock in clocks]
    resumed = [later for earlier, later in pairwise(sorted(seconds)) if later - earlier > _PAUSE_S]
    return dict(zip(frames, np.searchsorted(resumed, seconds, "right").tolist(), strict=True))


def _grouped(frames: list[DicomFrame], keys: dict[DicomFrame, tuple]) -> list[list[DicomFrame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[keys[frame]].append(frame)
    return [groups[key] for key in sorted(groups)]


def _chains(passes: list[list[DicomFrame]], notes: list[str]) -> list[list[DicomFrame]]:
    """Join passes that follow each other along the patient. One that covers another's stretch starts a new chain."""
    normal = passes[0][0].normal
    depth = {frame: round(float(frame.position @ normal), 2) for frames in passes for frame in frames}
    spans = [(np.unique([depth[frame] for frame in frames]), frames) for frames in passes]
    chains: list[list[DicomFrame]] = []
    for depths, frames in sorted((span for span in spans if len(span[0]) > 1), key=lambda span: span[0][0]):
        for chain in chains:
            known = np.unique([depth[frame] for frame in chain])
            shared = np.count_nonzero(depths <= known[-1] + stack.SAME_PLANE_MM)
            if shared <= max(1, _MOST_OVERLAP * min(len(depths), len(known))):
                # Keeping a slice just past the join would make the whole grid needlessly fine.
                end = known[-1] + np.median(np.diff(depths)) / 2 if shared else -np.inf
                chain += [frame for frame in frames if depth[frame] >= end]
                if shared:
                    notes.append("two passes overlap where they meet; the slices of one were kept there")
                break
        else:
            chains.append(list(frames))
    first, *others = chains or [[]]
    return [first + [frame for depths, frames in spans if len(depths) == 1 for frame in frames], *others]


def _is_one_mr_volume(images: list[list[list[DicomFrame]]]) -> bool:
    """MR takes odd and even slices in separate acquisitions. They then fill each other's gaps without overlapping."""
    first = images[0][0][0]
    if code(first.header.dataset, "Modality") != "MR" or any(len(plane) > 1 for plane in images):
        return False
    gaps = np.diff([plane[0][0].position @ first.normal for plane in images])
    measures = group(first.header.dataset, first.index, "PixelMeasuresSequence")
    step = abs(number(measures, "SpacingBetweenSlices", 0)) or number(measures, "SliceThickness", 0)
    return bool(gaps.min() > 0.9 * (step or np.median(gaps)))
