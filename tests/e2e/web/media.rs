use posel_tests::{Api, Hub, Rig, SshLab, Step, Value, WebServer, assert_contains, json};

use super::{python, site};
use crate::teams::Person;

/// A black PNG.
fn png(width: u32, height: u32) -> Vec<u8> {
    python(&format!(
        "b'\\x89PNG\\r\\n\\x1a\\n' + b''.join(struct.pack('>I', len(c) - 4) + c + struct.pack('>I', zlib.crc32(c)) \
         for c in [b'IHDR' + struct.pack('>IIBI', {width}, {height}, 8, 0), \
         b'IDAT' + zlib.compress(bytes(({width} + 1) * {height})), b'IEND'])"
    ))
}

fn base64(bytes: &[u8]) -> String {
    String::from_utf8(python(&format!("__import__('base64').b64encode(bytes({bytes:?}))"))).unwrap()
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
fn an_image_on_another_machine_reaches_each_api_in_its_own_form() {
    let rig = Rig::new();
    let Some(lab) = SshLab::new(&rig) else { return };
    let (server, image) = (lab.server("remote").start(), png(5, 4));
    rig.write(server.home().join("graph.png"), &image);
    let data = base64(&image);
    let source = json!({"type": "base64", "media_type": "image/png", "data": data});
    for (api, part) in [
        (Api::Anthropic, json!({"type": "image", "source": source})),
        (
            Api::Responses,
            json!({"type": "input_image", "image_url": format!("data:image/png;base64,{data}"), "detail": "auto"}),
        ),
    ] {
        let model = rig.script([Step::say("darkness")]).lenient();
        rig.config(json!({"model": {"api_mode": api.mode()}}));
        let result =
            rig.call("vision_analyze", json!({"image_url": "~/graph.png", "question": "What?", "on": "remote"}));
        assert_eq!(result, json!({"success": true, "analysis": "darkness", "target": "remote"}));
        let parts = model.last().messages().last().unwrap()["content"].clone();
        assert_eq!((&parts[0], &parts[1]["text"]), (&part, &json!("What?")));
    }
}

#[test]
fn images_to_edit_are_uploaded_as_a_form() {
    let (rig, server) = site();
    rig.config(json!({"image_gen": {"openai": {"base_url": server.url("/v1")}}}));
    server.page(
        "/v1/images/edits",
        "application/json",
        json!({"data": [{"b64_json": base64(&png(2, 3))}]}).to_string(),
    );
    rig.write("cat.gif", "GIF89a cat");
    let hat = server.page("/hat", "image/gif", "GIF89a hat");
    let arguments = json!({"prompt": "add\r\nthe hat", "image_url": "cat.gif", "reference_image_urls": [hat]});
    assert_eq!(saved(&rig, &rig.call("image_generate", arguments)), png(2, 3));
    let visit = server.visits().pop().unwrap();
    let header = visit.head.lines().find(|line| line.starts_with("content-type")).unwrap();
    let form = json!(format!("{header}\r\n\r\n{}", visit.body));
    let parts = python(&format!(
        "' '.join(p.get_param('name', header='content-disposition') + '=' + p.get_payload() \
         for p in __import__('email').message_from_string({form}).get_payload()).encode()"
    ));
    let expected = "prompt=add\r\nthe hat size=1536x1024 image[]=GIF89a cat image[]=GIF89a hat";
    assert_contains(String::from_utf8(parts).unwrap(), expected);
}

#[test]
fn a_remote_operator_gets_the_file_of_their_own_session_only() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let [ada, bob] = ["ada", "bob"].map(|name| Person::new(&rig, &hub, name, &["--role", "operator"]));
    let result = ada.posel(&["tools", "call", "text_to_speech", r#"{"text": "All disks are healthy."}"#]).ok().json();
    let command: Vec<_> = result["download"].as_str().unwrap().split(' ').skip(1).chain(["-o", "got.wav"]).collect();
    assert_ne!(bob.posel(&command).code(), 0);
    assert!(!rig.exists("got.wav"));
    ada.posel(&command).ok();
    let read = |path| std::fs::read(rig.work().join(path)).unwrap();
    assert_eq!(read("got.wav"), read(result["file_path"].as_str().unwrap()));
}

#[test]
fn a_generated_image_is_a_file_until_its_session_is_deleted() {
    let (rig, server) = site();
    rig.env("OPENAI_API_KEY", "key-for-another-server");
    rig.config(json!({"image_gen": {"openai": {"base_url": server.url("/v1")}}}));
    let (path, image) = ("/v1/images/generations", png(2, 3));
    let draw = || rig.call("image_generate", json!({"prompt": "a cat", "aspect_ratio": "portrait"}));
    for data in [json!({"b64_json": base64(&image)}), json!({"url": server.page("/made", "image/png", &image)})] {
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
