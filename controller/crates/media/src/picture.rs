//! An image within the limits that every provider has.

use std::io::Cursor;

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, Rgb, RgbImage, metadata::Orientation,
};

use crate::MediaError;

/// Anthropic's limits are the lowest: it scales down beyond this side, and refuses 5 MB of base64.
const LONGEST_SIDE: u32 = 1568;
const MAX_BYTES: usize = 3_500_000;

pub struct Picture {
    pub media_type: &'static str,
    pub base64: String,
}

impl Picture {
    /// An image that fits is sent as it is.
    pub fn fit(bytes: &[u8]) -> Result<Self, MediaError> {
        let format = format(bytes)?;
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
        // A small file can claim any size.
        Limits::default().reserve(decoder.total_bytes())?;
        let ((width, height), orientation) = (decoder.dimensions(), decoder.orientation()?);
        let is_small = width.max(height) <= LONGEST_SIDE;
        // Some providers refuse a GIF that moves.
        if is_small
            && bytes.len() <= MAX_BYTES
            && orientation == Orientation::NoTransforms
            && format != ImageFormat::Gif
        {
            return Ok(Self::new(format, bytes));
        }
        let mut image = DynamicImage::from_decoder(decoder)?;
        if !is_small {
            image = image.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
        }
        image.apply_orientation(orientation);
        if format != ImageFormat::Jpeg {
            let lossless = encode(&image, ImageFormat::Png)?;
            if lossless.len() <= MAX_BYTES {
                return Ok(Self::new(ImageFormat::Png, &lossless));
            }
        }
        Ok(Self::new(ImageFormat::Jpeg, &encode(&on_white(image), ImageFormat::Jpeg)?))
    }

    fn new(format: ImageFormat, bytes: &[u8]) -> Self {
        Self { media_type: format.to_mime_type(), base64: STANDARD.encode(bytes) }
    }
}

fn encode(image: &DynamicImage, format: ImageFormat) -> Result<Vec<u8>, ImageError> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format)?;
    Ok(bytes.into_inner())
}

/// JPEG has no transparency.
fn on_white(image: DynamicImage) -> DynamicImage {
    let image = image.into_rgba8();
    let blend = |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0;
        Rgb([red, green, blue].map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8))
    };
    RgbImage::from_fn(image.width(), image.height(), blend).into()
}

pub(crate) fn format(bytes: &[u8]) -> Result<ImageFormat, MediaError> {
    image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled).ok_or(MediaError::NotAnImage)
}

/// What the name of a file with this image should end in.
pub fn extension(bytes: &[u8]) -> Result<&'static str, MediaError> {
    format(bytes)?.extensions_str().first().copied().ok_or(MediaError::NotAnImage)
}

pub fn from_data_url(url: &str) -> Result<Vec<u8>, MediaError> {
    from_base64(url.split_once(";base64,").ok_or(MediaError::Base64)?.1)
}

pub(crate) fn from_base64(text: &str) -> Result<Vec<u8>, MediaError> {
    STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).map_err(|_| MediaError::Base64)
}
