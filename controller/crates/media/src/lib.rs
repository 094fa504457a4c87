//! Images for models, generated images and speech.

mod api;
mod form;
mod picture;
mod speech;

pub use self::{
    api::{Api, Generated, Shape, VOICE_KEY},
    picture::{Picture, extension, from_data_url},
    speech::Speaker,
};

#[derive(Debug, thiserror::Error)]
pub enum MediaError {
    #[error("it is not a PNG, JPEG, GIF or WebP image")]
    NotAnImage,
    #[error("the image cannot be read: {0}")]
    Image(#[from] image::ImageError),
    #[error("the image is not valid base64")]
    Base64,
    #[error("{server} {problem}")]
    Api { server: String, problem: String },
    #[error("{program} failed: {problem}")]
    Program { program: String, problem: String },
}
