//! Splits a string into tokens. Saved vocabularies depend on these rules, so they are part of the
//! file format.
//!
//! A token is a word (Unicode UAX #29) after compatibility normalization and case folding, or a
//! symbol such as `$`, `?` or an emoji. In a script without spaces, UAX #29 makes each character a
//! word, so each pair of adjacent characters is a token too.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// A longer word is ignored, which bounds the size of a vocabulary.
const MAX_TOKEN_BYTES: usize = 96;
/// This many characters of a script without spaces count as more than one word.
const MIN_UNSPACED_CHARACTERS: usize = 4;

#[derive(Default)]
pub(super) struct Tokenizer {
    folded: String,
}

impl Tokenizer {
    /// Calls `visit` with each token of `text`, including repeats.
    pub fn visit_tokens(&mut self, text: &str, mut visit: impl FnMut(&str)) {
        self.folded.clear();
        if text.is_ascii() {
            self.folded.push_str(text);
            self.folded.make_ascii_lowercase();
        } else {
            let characters = text.nfkd().default_case_fold().nfkc();
            // Typographic and ASCII apostrophes give the same word.
            self.folded.extend(characters.map(|c| if c == '\u{2019}' { '\'' } else { c }));
        }
        let (folded, mut previous_end, mut bigram_start) = (&*self.folded, 0, None);
        for (start, word) in folded.unicode_word_indices() {
            visit_symbols(&folded[previous_end..start], &mut visit);
            let (end, is_unspaced) = (start + word.len(), word.starts_with(is_unspaced_character));
            let first = bigram_start.filter(|_| is_unspaced && start == previous_end);
            for token in [Some(word), first.map(|first| &folded[first..end])].into_iter().flatten()
            {
                if token.len() <= MAX_TOKEN_BYTES {
                    visit(token);
                }
            }
            (previous_end, bigram_start) = (end, is_unspaced.then_some(start));
        }
        visit_symbols(&folded[previous_end..], &mut visit);
    }
}

/// Whether `text` has several words. An identifier, URL or timestamp does not.
pub(super) fn has_multiple_words(text: &str) -> bool {
    let mut words = text.split_whitespace().filter(|word| word.contains(char::is_alphabetic));
    let mut unspaced = text.chars().filter(|&character| is_unspaced_character(character));
    words.nth(1).is_some() || unspaced.nth(MIN_UNSPACED_CHARACTERS - 1).is_some()
}

fn visit_symbols(separator: &str, visit: &mut impl FnMut(&str)) {
    for (start, symbol) in separator.char_indices().filter(|&(_, c)| is_symbol(c)) {
        visit(&separator[start..start + symbol.len_utf8()]);
    }
}

fn is_symbol(character: char) -> bool {
    matches!(character,
        '!' | '#' | '$' | '%' | '?' | '@' | '¢'..='¥'
        | '\u{20A0}'..='\u{20CF}' // Currency symbols
        | '\u{2600}'..='\u{27BF}' // Miscellaneous symbols and dingbats
        | '\u{1F300}'..='\u{1FAFF}' // Emoji
    )
}

/// Whether `character` is in a script that is written without spaces between words.
fn is_unspaced_character(character: char) -> bool {
    matches!(character,
        '\u{0E00}'..='\u{0EFF}' // Thai and Lao
        | '\u{1000}'..='\u{109F}' // Myanmar
        | '\u{1780}'..='\u{17FF}' // Khmer
        | '\u{3040}'..='\u{30FF}' // Hiragana and Katakana
        | '\u{3400}'..='\u{9FFF}' | '\u{20000}'..='\u{3FFFF}' // Han
    )
}
