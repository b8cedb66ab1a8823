"""Images a second from a folder of JPEG files, with ImageNet's usual augmentation, beside torchvision's DataLoader.

usage: pipeline.py TENSORC FOLDER      Run it with a Python that has torchvision. The folder is filled if it is new.
"""

import os
import pathlib
import sys
import time

COUNT, BATCH, EPOCHS = 1024, 64, 2
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def write_images(folder):
    """Smooth colours under noise, at ImageNet's usual size of 500 by 375 pixels and about 100 KB."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    for at in range(16):
        smooth = Image.fromarray(random.integers(0, 256, (9, 12, 3), np.uint8)).resize((500, 375), Image.BICUBIC)
        pixels = np.asarray(smooth) + random.normal(0, 14, (375, 500, 1))
        path = folder / str(at) / "0.jpg"
        path.parent.mkdir(parents=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)
        for copy in range(1, COUNT // 16):
            os.link(path, path.with_stem(str(copy)))


def tensorc_loader(folder, workers, as_pil):
    from mindspore import dataset
    from mindspore.dataset import vision

    steps = [vision.Decode(as_pil), vision.RandomResizedCrop(224), vision.RandomHorizontalFlip()]
    if as_pil:
        steps += [vision.ToTensor(), vision.Normalize(MEAN, STD, is_hwc=False)]
    else:
        steps += [vision.Normalize([255 * x for x in MEAN], [255 * x for x in STD]), vision.HWC2CHW()]
    data = dataset.ImageFolderDataset(folder, num_parallel_workers=workers)
    return data.map(steps, "image", num_parallel_workers=workers).batch(BATCH)


def torch_loader(folder, workers):
    import torch
    from torchvision import datasets
    from torchvision import transforms as vision

    steps = [vision.RandomResizedCrop(224), vision.RandomHorizontalFlip(), vision.ToTensor()]
    data = datasets.ImageFolder(folder, vision.Compose([*steps, vision.Normalize(MEAN, STD)]))
    return torch.utils.data.DataLoader(data, BATCH, shuffle=True, num_workers=workers, persistent_workers=True)


def best_rate(loader):
    rates = []
    for _ in range(EPOCHS):
        start, count = time.perf_counter(), 0
        for images, _ in loader:
            assert tuple(images.shape[1:]) == (3, 224, 224)
            count += len(images)
        rates.append(count / (time.perf_counter() - start))
    return max(rates)


def in_tensorc(folder, workers, style, repeats):
    loader = tensorc_loader(folder, int(workers), style == "pil")
    rate = best_rate(loader) if repeats == "1" else sum(1 for _ in loader.repeat(int(repeats)))
    with open("/proc/self/status") as status:
        print(rate, next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024)


def compare(tensorc, folder):
    import subprocess

    if not os.path.isdir(folder):
        write_images(pathlib.Path(folder))
    workers = len(os.sched_getaffinity(0))

    def run(style, repeats):
        command = [tensorc, __file__, "--inside", folder, str(workers), style, str(repeats)]
        return map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())

    theirs = best_rate(torch_loader(folder, workers))
    print(f"{workers} workers, batches of {BATCH}\ntorchvision        {theirs:6.0f} images/s")
    for style, title in (("pil", "tensorc, as Pillow"), ("array", "tensorc, as OpenCV")):
        rate, megabytes = run(style, 1)
        print(f"{title} {rate:6.0f} images/s  {rate / theirs:.2f} times  peak {megabytes:.0f} MB")
    _, megabytes = run("array", 6)
    print(f"tensorc, one pass of {6 * COUNT} images  peak {megabytes:.0f} MB")


if __name__ == "__main__":
    in_tensorc(*sys.argv[2:]) if sys.argv[1] == "--inside" else compare(*sys.argv[1:])
