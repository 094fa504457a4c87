//! A request's body as `multipart/form-data`.

pub struct Form {
    /// Random, so that no content can hold it.
    boundary: String,
    body: Vec<u8>,
}

impl Form {
    pub fn new() -> Self {
        Self { boundary: format!("{:032x}", fastrand::u128(..)), body: Vec::new() }
    }

    pub fn text(&mut self, name: &str, text: &str) {
        self.part(&format!("name=\"{name}\""), text.as_bytes());
    }

    pub fn file(&mut self, name: &str, file_name: &str, media_type: &str, bytes: &[u8]) {
        self.part(&format!("name=\"{name}\"; filename=\"{file_name}\"\r\nContent-Type: {media_type}"), bytes);
    }

    fn part(&mut self, head: &str, content: &[u8]) {
        let head = format!("--{}\r\nContent-Disposition: form-data; {head}\r\n\r\n", self.boundary);
        [head.as_bytes(), content, b"\r\n"].iter().for_each(|bytes| self.body.extend_from_slice(bytes));
    }

    /// Its content type and its bytes.
    pub fn finish(mut self) -> (String, Vec<u8>) {
        self.body.extend_from_slice(format!("--{}--\r\n", self.boundary).as_bytes());
        (format!("multipart/form-data; boundary={}", self.boundary), self.body)
    }
}
