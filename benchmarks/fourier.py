"""Time `fourier_mix` against a full float64 FFT, on one core: ``python benchmarks/fourier.py``."""

import json
import timeit

import numpy as np
import torch

from mmda.ops import fourier_mix


def full_fft_mix(source: np.ndarray, target: np.ndarray, beta: float) -> np.ndarray:
    """CCTF Eq. 2 as written."""
    height, width = source.shape[-2:]
    rows, columns = (np.abs(np.fft.fftfreq(n, 1 / n).round()) <= np.floor(beta * n) for n in (height, width))
    spectrum = np.fft.fft2(source.astype(np.float64))
    amplitude = np.where(rows[:, None] & columns, np.abs(np.fft.fft2(target.astype(np.float64))), np.abs(spectrum))
    return np.fft.ifft2(amplitude * np.exp(1j * np.angle(spectrum))).real


def main() -> None:
    torch.set_num_threads(1)
    for height, width, beta in ((600, 1200, 0.01), (600, 1200, 0.09), (240, 320, 0.01), (1024, 2048, 0.01)):
        print(json.dumps(compare(height, width, beta)))


def compare(height: int, width: int, beta: float) -> dict[str, float]:
    source, target = 255 * torch.rand(2, 1, 3, height, width, generator=torch.Generator().manual_seed(0))
    runs = (
        lambda: full_fft_mix(source.numpy(), target.numpy(), beta),
        lambda: fourier_mix(source, target, beta).numpy(),
    )
    fft_ms, ours_ms = (1000 * min(timeit.repeat(run, number=1, repeat=7)) for run in runs)
    error = float(np.abs(runs[0]() - runs[1]()).max())
    timings = dict(fft_ms=round(fft_ms, 1), mmda_ms=round(ours_ms, 1), speedup=round(fft_ms / ours_ms, 1))
    return dict(height=height, width=width, beta=beta, **timings, max_error=error)


if __name__ == "__main__":
    main()
