"""From a graph to statements over buffers: fusion, tiling, packing and the memory plan."""
