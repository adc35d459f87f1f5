//! More of the cases that the odds and trips were set by.

use std::collections::VecDeque;
use std::hash::Hasher;
use std::io::{Read, Write};

use crate::input::*;

fn zlib() -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec_zlib(&bytes(), 6)
}

fn lines() -> [String; 2] {
    let text = text();
    [text.replace("café", "tea"), text]
}

fn points() -> Vec<delaunator::Point> {
    let place = |it: u32| f64::from(it.wrapping_mul(2654435761));
    let pairs = numbers().into_iter().zip(0..2000);
    pairs.map(|(a, b)| delaunator::Point { x: place(a ^ b), y: place(b * b) }).collect()
}

cases! {
    ascii85_encode [N, N / 4] (v: [u8] = bytes()) { ascii85::encode(v) }
    base91_encode [N] (v: [u8] = bytes()) { base91::slice_encode(v) }
    base91_decode [base91::slice_encode(&bytes()).len()] (v: [u8] = base91::slice_encode(&bytes())) { base91::slice_decode(v) }
    base_x_encode [] (v: [u8] = bytes()[..400].to_vec()) { base_x::encode("0123456789abcdefghijklmnopqrstuvwxyz", v) }
    bit_vector [N] (v: [u8] = bytes()) { v.iter().map(|it| it & 1 == 0).collect::<bit_vec::BitVec>() }
    lossy_characters [N, characters()] (v: [u8] = bytes()) {
        bstr::ByteSlice::chars(v).fold(0_u32, |sum, it| sum.wrapping_add(it.into()))
    }
    split_fields [N] (v: [u8] = bytes()) { bstr::ByteSlice::fields_with(v, |it| it == ' ').count() }
    fold_case [N, characters()] (v: str = text()) { caseless::default_case_fold_str(v) }
    crc_any [N] (v: [u8] = bytes()) {
        let mut crc = crc_any::CRCu32::crc24();
        crc.digest(v);
        crc.get_crc()
    }
    triangulate [] (v: [delaunator::Point] = points()) { delaunator::triangulate(v).len() }
    text_chunks [] (v: [String; 2] = pair()) { dissimilar::diff(&v[0], &v[1]).len() }
    print_doubles [] (v: [u32] = numbers()) {
        v.iter().map(|&it| dtoa::Buffer::new().format(f64::from(it) / 7.0).len()).sum::<usize>()
    }
    decode_latin [N] (v: [u8] = bytes()) { encoding_rs::WINDOWS_1252.decode(v).0.len() }
    farm_hash [N, N / 4, N / 8] (v: [u8] = bytes()) { farmhash::hash64(v) }
    fletcher_sum [N] (v: [u8] = bytes()) { fletcher::calc_fletcher16(v) }
    form_encode [N] (v: [u8] = bytes()) { form_urlencoded::byte_serialize(v).collect::<String>() }
    fst_look_up [] (v: (fst::Set<Vec<u8>>, Vec<String>) = (fst::Set::from_iter(words().into_iter().collect::<std::collections::BTreeSet<_>>()).unwrap(), words())) {
        v.1.iter().filter(|it| v.0.contains(it)).count()
    }
    fuzzy_match [] (v: [String; 2] = pair()) {
        fuzzy_matcher::FuzzyMatcher::fuzzy_match(&fuzzy_matcher::skim::SkimMatcherV2::default(), &v[0], "eta")
    }
    glide_sort [] (v: [u32] = numbers()) {
        let mut sorted = v.to_vec();
        glidesort::sort(&mut sorted);
        sorted
    }
    durations [] (v: Vec<String> = numbers().iter().map(|it| format!("{}h {}min", it % 999, it % 60)).collect()) {
        v.iter().filter(|it| humantime::parse_duration(it).is_ok()).count()
    }
    jpeg_encode [] (v: [u8] = picture()) {
        let mut out = Vec::new();
        jpeg_encoder::Encoder::new(&mut out, 85).encode(v, 256, 192, jpeg_encoder::ColorType::Rgba).ok().map(|()| out)
    }
    short_edits [200 * 200] (v: [String; 2] = pair()) { levenshtein::levenshtein(&v[0], &v[1]) }
    flate_decode [] (v: [u8] = zlib()) {
        let mut out = Vec::new();
        libflate::zlib::Decoder::new(v).and_then(|mut it| it.read_to_end(&mut out)).ok()
    }
    flate_encode [] (v: [u8] = bytes()) {
        let mut encoder = libflate::deflate::Encoder::new(Vec::new());
        encoder.write_all(v).ok().map(|()| encoder.finish().into_result().is_ok())
    }
    lz4_pure [] (v: [u8] = bytes()) { lz4_compress::compress(v) }
    lz4_pure_decompress [] (v: [u8] = lz4_compress::compress(&bytes())) { lz4_compress::decompress(v).ok() }
    metro_hash [N, N / 4, N / 8] (v: [u8] = bytes()) {
        let mut hasher = metrohash::MetroHash64::new();
        hasher.write(v);
        hasher.finish()
    }
    greatest_divisors [] (v: [u32] = numbers()) {
        v.windows(2).map(|it| u64::from(num_integer::gcd(it[0], it[1]))).sum::<u64>()
    }
    shortest_ways [] (v: [u32] = numbers()) {
        let onward = |&at: &usize| [1, 7, 64].map(|step| ((at + step) % 4096, v[at + step] % 99 + 1));
        pathfinding::prelude::dijkstra_all(&0, onward).len()
    }
    sieve [] (v: usize = 3_000_000) { primal_sieve::Sieve::new(*v).prime_pi(*v) }
    markdown [] (v: str = records(|a, b, n| format!("- {a} *{b}* and {a} {b} {n}\n"))) { pulldown_cmark::Parser::new(v).count() }
    puny_encode [] (v: str = "é".to_owned() + &pair()[0] + "üßñ") { punycode::encode(v).ok() }
    qr_code [] (v: str = pair()[0].clone()) { qrcodegen::QrCode::encode_text(v, qrcodegen::QrCodeEcc::Low).is_ok() }
    parity_bytes [] (v: [u8] = bytes()) {
        let encoder = reed_solomon::Encoder::new(16);
        v.chunks(200).map(|it| encoder.encode(it).ecc()[0]).fold(0, u8::wrapping_add)
    }
    roaring_insert [] (v: [u32] = numbers()) { v.iter().map(|it| it >> 10).collect::<roaring::RoaringBitmap>().len() }
    stem_words [] (v: [String] = words()) {
        let stemmer = rust_stemmers::Stemmer::create(rust_stemmers::Algorithm::English);
        v.iter().map(|it| stemmer.stem(it).len()).sum::<usize>()
    }
    serde_parse [] (v: str = format!("[{}0]", records(|a, b, n| format!("[\"{a} {b} {a}\", {n}],\n")))) {
        serde_json::from_str::<serde_json::Value>(v).is_ok()
    }
    serde_print [N] (v: str = text()) { serde_json::to_string(v).ok() }
    line_diff [] (v: [String; 2] = lines()) { similar::TextDiff::from_lines(&v[0], &v[1]).ops().len() }
    strip_escapes [] (v: str = records(|a, b, _| format!("\x1b[1m{a}\x1b[0m {b}\n"))) { strip_ansi_escapes::strip(v) }
    html_tree [] (v: str = records(|a, b, n| format!("<p id=\"{n}\">{b} {a}</p>\n"))) {
        tl::parse(v, tl::ParserOptions::default()).is_ok()
    }
    bidi_levels [N, characters()] (v: str = "א".to_owned() + &text()) { unicode_bidi::BidiInfo::new(v, None).levels.len() }
    line_breaks [N, characters()] (v: str = text()) { unicode_linebreak::linebreaks(v).count() }
    yaml_documents [] (v: str = records(|a, b, n| format!("- {a}: [{b} {a}, {n}]\n"))) { yaml_rust::YamlLoader::load_from_str(v).is_ok() }
    yazi_compress [] (v: [u8] = bytes()) { yazi::compress(v, yazi::Format::Raw, yazi::CompressionLevel::Default).ok() }
    yazi_decompress [] (v: [u8] = zlib()) { yazi::decompress(v, yazi::Format::Zlib).ok() }
    zune_decompress [] (v: [u8] = zlib()) { zune_inflate::DeflateDecoder::new(v).decode_zlib().ok() }
    escape_debug [N, characters()] (v: str = text()) { v.escape_debug().collect::<String>() }
    from_utf16 [characters()] (v: [u16] = text().encode_utf16().collect::<Vec<_>>()) { String::from_utf16_lossy(v) }
    join_words [] (v: [String] = words()) { v.join(", ") }
    median [] (v: [u32] = numbers()) { *v.to_vec().select_nth_unstable(v.len() / 2).1 }
    window_maxima [N] (v: [u32] = numbers()) {
        let mut queue = VecDeque::new();
        let maxima = v.iter().enumerate().map(|(at, &it)| {
            while queue.back().is_some_and(|&last| v[last] <= it) {
                queue.pop_back();
            }
            queue.push_back(at);
            if queue[0] + 64 <= at {
                queue.pop_front();
            }
            v[queue[0]]
        });
        maxima.fold(0, u32::wrapping_add)
    }
}
