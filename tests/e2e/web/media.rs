use posel_tests::{Rig, Step, Value, WebServer, assert_contains, json};

use super::{python, site};

/// A black PNG.
fn png(width: u32, height: u32) -> Vec<u8> {
    python(&format!(
        "b'\\x89PNG\\r\\n\\x1a\\n' + b''.join(struct.pack('>I', len(c) - 4) + c + struct.pack('>I', zlib.crc32(c)) \
         for c in [b'IHDR' + struct.pack('>IIBI', {width}, {height}, 8, 0), \
         b'IDAT' + zlib.compress(bytes(({width} + 1) * {height})), b'IEND'])"
    ))
}

/// The file as an operator gets it through the API, which must be the one at its path.
fn saved(rig: &Rig, result: &Value) -> Vec<u8> {
    let command = result["download"].as_str().unwrap_or_else(|| panic!("{result}"));
    rig.posel(command.split(' ').skip(1).chain(["-o", "saved"])).ok();
    let bytes = std::fs::read(rig.work().join("saved")).unwrap();
    assert_eq!(bytes, std::fs::read(result["file_path"].as_str().unwrap()).unwrap());
    bytes
}

#[test]
fn an_image_from_a_target_or_a_url_is_scaled_and_shown_to_the_model() {
    let (rig, server) = site();
    rig.write("it's wide.png", png(3136, 40));
    for (source, expected) in
        [("it's wide.png".to_owned(), (1568, 20)), (server.page("/i", "image/png", png(9, 7)), (9, 7))]
    {
        rig.script([Step::say("darkness")]).lenient();
        let result = rig.call("vision_analyze", json!({"image_url": source, "question": "What is it?"}));
        assert_eq!(result["analysis"], "darkness", "{result}");
        let parts = rig.model().last().messages().last().unwrap()["content"].clone();
        assert_eq!(parts[1]["text"], "What is it?");
        let sent = parts[0]["image_url"]["url"].as_str().unwrap().strip_prefix("data:image/png;base64,").unwrap();
        let image = python(&format!("__import__('base64').b64decode('{sent}')"));
        let side = |at: usize| u32::from_be_bytes(image[at..at + 4].try_into().unwrap());
        assert_eq!((side(16), side(20)), expected);
    }
    rig.write("notes.png", "text");
    for (path, cause) in [("notes.png", "not a PNG"), ("absent.png", "no such file")] {
        assert_contains(rig.call("vision_analyze", json!({"image_url": path, "question": "?"})), cause);
    }
}

#[test]
fn a_generated_image_is_a_file_until_its_session_is_deleted() {
    let (rig, server) = site();
    rig.env("OPENAI_API_KEY", "key-for-another-server");
    rig.config(json!({"image_gen": {"openai": {"base_url": server.url("/v1")}}}));
    let (path, image) = ("/v1/images/generations", png(2, 3));
    let base64 = String::from_utf8(python(&format!("__import__('base64').b64encode(bytes({image:?}))"))).unwrap();
    let draw = || rig.call("image_generate", json!({"prompt": "a cat", "aspect_ratio": "portrait"}));
    for data in [json!({"b64_json": base64}), json!({"url": server.page("/made", "image/png", &image)})] {
        server.page(path, "application/json", json!({"data": [data]}).to_string());
        let result = draw();
        assert_eq!(saved(&rig, &result), image);
        let session = result["download"].as_str().unwrap().split(' ').nth(3).unwrap();
        rig.posel(["sessions", "file", session, "../../config.yaml", "-o", "other"]).exits(2);
        rig.posel(["sessions", "rm", session]).ok();
        assert!(!rig.exists(result["image"].as_str().unwrap()));
    }
    let visit = server.visits().remove(0);
    assert_eq!(visit.body, r#"{"model":"gpt-image-2.6-flare","prompt":"a cat","size":"1024x1536","n":1}"#);
    assert!(!visit.head.contains("key-for-another-server"));
    server.answer(path, 400, "x: y", r#"{"error": {"message": "no cats"}}"#);
    assert_contains(&draw()["error"], "no cats");
}

#[test]
fn local_speech_is_playable_and_of_plausible_length() {
    let rig = Rig::new();
    let text = "--version is only a word here. The backup of the database finished at noon, and all disks are healthy.";
    let arguments = json!({"text": text, "output_path": "said.wav"});
    let wav = saved(&rig, &rig.call("text_to_speech", arguments.clone()));
    assert_eq!(&wav[8..16], b"WAVEfmt ");
    let number = |at: usize| u32::from_le_bytes(wav[at..at + 4].try_into().unwrap());
    assert_eq!(number(40) as usize, wav.len() - 44);
    assert!((4..12).contains(&(number(40) / number(28))), "seconds");
    assert!(rig.exists("said.wav") && wav[44..].iter().any(|byte| *byte != 0));
    assert_contains(&rig.call("text_to_speech", arguments)["error"], "exists");
}

#[test]
fn a_configured_server_speaks_instead() {
    let (rig, server) = (Rig::new(), WebServer::start());
    rig.config(json!({"tts": {"openai": {"base_url": server.url("/v1"), "api_key": "speech-key-1", "voice": "nova"}}}));
    server.page("/v1/audio/speech", "audio/mpeg", "ID3 sound");
    assert_eq!(saved(&rig, &rig.call("text_to_speech", json!({"text": "Hello"}))), b"ID3 sound");
    let visit = server.visits().remove(0);
    assert_contains(visit.head, "Bearer speech-key-1");
    assert_eq!(visit.body, r#"{"model":"gpt-4o-mini-tts","input":"Hello","voice":"nova","response_format":"mp3"}"#);
}
