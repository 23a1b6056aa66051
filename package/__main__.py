"""The plugin behind the component package."""

import gc

from eks_gpu.package.server import main

gc.set_threshold(200_000)  # the SDKs build thousands of classes, which the collector would keep going over

main()
