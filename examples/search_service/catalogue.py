"""Made-up products, by name."""

CATALOGUE = {
    "running shoes": "Light and cushioned, for long runs on roads.",
    "trail shoes": "A deep tread grips mud, and the lining keeps out rain.",
    "leather shoes": "Polished, with a stitched sole, for weddings and offices.",
    "hiking boots": "Stiff and high, for rocky mountain paths.",
    "rain jacket": "A waterproof shell with a hood, which packs into its pocket.",
    "down jacket": "Very warm for its weight, on dry winter days.",
    "wool socks": "They stay warm when wet, inside boots or shoes.",
    "umbrella": "It folds small, and stands up to wind and rain.",
    "backpack": "Thirty litres, with a padded sleeve for a laptop.",
    "tent": "It sleeps two, and goes up in five minutes.",
}
