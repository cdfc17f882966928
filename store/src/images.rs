//! Images as a model is given them: of a size and a format that every provider takes.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, codecs::jpeg::JpegEncoder};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use crate::{Attachment, Blobs, Error};

/// Providers scale a longer side down to about this, so more would only cost time.
const LONGEST_SIDE: u32 = 1568;
/// Small enough for every provider after base64, and for several to share a request.
const LARGEST_UNCHANGED: usize = 1 << 20;
/// Room for a photograph of 64 megapixels, but not for a small file that claims to be far more.
const LARGEST_DECODED: u64 = 256 << 20;

/// One image is decoded at a time, so that their memory does not add up.
static DECODING: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub file: Attachment,
    /// `image/png` or `image/jpeg`.
    pub media_type: String,
    pub width: u32,
    pub height: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it cannot be read as an image ({0})")]
    Unreadable(#[from] image::ImageError),
    #[error("its {0}×{1} pixels would take more than {limit} MiB", limit = LARGEST_DECODED >> 20)]
    TooLarge(u32, u32),
    #[error(transparent)]
    Store(#[from] Error),
}

/// Stores a PNG, JPEG, GIF or WebP in a form that fits a request.
pub async fn store(blobs: &Blobs, name: &str, bytes: Vec<u8>) -> Result<Image, ImageError> {
    let turn = DECODING.acquire().await;
    let fit = move || {
        let _turn = turn;
        fit(bytes)
    };
    let fitted = tokio::task::spawn_blocking(fit).await.map_err(|_| Error::Stopping)??;
    let file = blobs.put(name, Cursor::new(fitted.bytes)).await?;
    Ok(Image { file, media_type: fitted.format.to_mime_type().into(), width: fitted.width, height: fitted.height })
}

struct Fitted {
    bytes: Vec<u8>,
    format: ImageFormat,
    width: u32,
    height: u32,
}

fn fit(bytes: Vec<u8>) -> Result<Fitted, ImageError> {
    let format = image::guess_format(&bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    if decoder.total_bytes() > LARGEST_DECODED {
        let (width, height) = decoder.dimensions();
        return Err(ImageError::TooLarge(width, height));
    }
    let orientation = decoder.orientation()?;
    // Decoded even if it is kept as it is: a damaged image would fail every later request.
    let mut image = DynamicImage::from_decoder(decoder)?;
    let fits = image.width().max(image.height()) <= LONGEST_SIDE;
    let is_usual = matches!(format, ImageFormat::Png | ImageFormat::Jpeg);
    if fits && is_usual && bytes.len() <= LARGEST_UNCHANGED && orientation == image::metadata::Orientation::NoTransforms
    {
        return Ok(Fitted { bytes, format, width: image.width(), height: image.height() });
    }
    if !fits {
        image = image.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    image.apply_orientation(orientation);
    // JPEG has no transparency, and dark text on nothing would become black on black.
    let mut flat = image::RgbaImage::from_pixel(image.width(), image.height(), image::Rgba([255; 4]));
    image::imageops::overlay(&mut flat, &image.into_rgba8(), 0, 0);
    let mut bytes = Vec::new();
    JpegEncoder::new_with_quality(&mut bytes, 85).encode_image(&flat)?;
    Ok(Fitted { bytes, format: ImageFormat::Jpeg, width: flat.width(), height: flat.height() })
}
