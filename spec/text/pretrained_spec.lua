-- The expected ids are those of Hugging Face's tokenizers 0.23.3.
local hub = require "tycho.hub"
local text = require "tycho.text"
local published = require "spec.support.published"

local TEXTS = {
  "Naïve café in İstanbul, straße ﬁn.",
  "日本語と中文, 한국어",
  "I'll 👨\u{200d}👩\u{200d}👧 ❤\u{fe0f} 12345",
  "  two\u{a0} \tspaces\r\n\n\u{200b}\u{3000}end ",
}

-- Of each text, and then of a pair.
local EXPECTED = {
  ["sentence-transformers/all-MiniLM-L6-v2"] = {
    "101 15743 7668 1999 9960 1010 2358 27807 1984 2078 1012 102",
    "101 1864 1876 1950 1666 1746 1861 1010 1469 30006 30021 29991 30014 30020 29999 30008 102",
    "101 1045 1005 2222 100 100 13138 19961 102",
    "101 2048 7258 2203 102",
    "101 2003 1026 7308 1028 103 1029 102 1026 1064 10047 1035 2707 1064 1028 2748 1026 1064 2203 15794 10288 \z
      2102 1064 1028 102",
  },
  ["google-bert/bert-base-cased"] = {
    "101 11896 28203 2707 20583 1107 300 13946 27515 117 188 4487 13750 1094 1179 119 102",
    "101 1033 1039 100 912 980 1030 117 100 102",
    "101 146 112 1325 100 100 13414 21336 102",
    "101 1160 6966 1322 102",
    "101 2181 133 7739 135 103 136 102 133 197 13280 168 1838 197 135 4208 133 197 1322 18874 11708 1204 197 135 \z
      102",
  },
  ["distilbert/distilgpt2"] = {
    "26705 38776 40304 287 34754 108 24179 11 3534 39683 68 27332 105 223 77 13",
    "33768 98 17312 105 45739 252 30201 40792 23877 229 11 220 47991 250 166 113 255 168 244 112",
    "40 1183 50169 101 447 235 41840 102 447 235 41840 100 43074 97 37929 17031 2231",
    "220 734 1849 220 197 2777 2114 201 198 198 9525 5099 222 437 220",
    "3792 1279 27932 29 685 31180 42 60 30 27 91 320 62 9688 91 29 8505 50256",
  },
  ["FacebookAI/roberta-base"] = {
    "0 30612 48350 26059 11 4236 7487 46770 6 18052 7804 242 33549 11582 10172 282 4 2",
    "0 47954 8210 44636 11582 48537 17772 48281 47643 47240 6382 6 1437 48589 48 46873 8906 12410 43998 25448 \z
      20024 2",
    "0 100 581 26964 11423 17 8384 31193 15375 17 8384 31193 6248 28775 10470 12605 17072 1898 2",
    "0 1437 80 50141 1437 50117 4182 11667 50121 50118 50118 13635 48516 7471 1397 1437 2",
    "0 6209 50264 646 32804 530 742 116 2 2 41552 15483 757 1215 13124 15483 15698 10932 41552 15483 1397 1116 \z
      29015 15483 15698 2",
  },
  ["HuggingFaceTB/SmolLM2-135M-Instruct"] = {
    "26062 46494 37366 281 24488 125 28683 28 4040 34878 85 40367 94 30",
    "23274 115 40993 179 120 248 7365 118 28589 29184 28 216 33085 246 181 130 251 183 240 129",
    "57 3060 15107 235 118 321 231 10813 235 119 321 231 10813 235 117 4636 247 114 31752 216 33 34 35 36 37",
    "216 827 15442 216 197 41123 2738 198 321 229 12109 218 486 216",
    "4182 2067 8836 46 933 61 34260 77 47 1 10407 0",
  },
}

describe("the tokenizer of", function()
  for model, expected in pairs(EXPECTED) do
    it(model .. " gives the library's ids #download", function()
      published.need(model, pending)
      local tokenizer = text.load(hub.folder(model, { required = { "tokenizer.json" } }))
      for i, sample in ipairs(TEXTS) do
        local ids = tokenizer:encode(sample)
        assert.equal(expected[i], table.concat(ids, " "))
        if not tokenizer:id "[UNK]" then assert.equal(sample, tokenizer:decode(ids)) end
      end
      local pair = tokenizer:encode("Is <mask> [MASK]?", { pair = "<|im_start|>yes<|endoftext|>" })
      assert.equal(expected[#TEXTS + 1], table.concat(pair, " "))
    end)
  end
end)
