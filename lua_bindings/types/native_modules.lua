---@meta

--- The native half of tycho.json.
---@class tycho.NativeJson
---@field null lightuserdata
---@field decode fun(text: string): any, string?

--- The native half of tycho.text. All but `repair` need valid UTF-8.
---@class tycho.NativeText
---@field repair fun(bytes: string, more_may_come: boolean?): string, string
---@field normalize fun(text: string, form: string): string
---@field lower fun(text: string): string
---@field regex fun(pattern: string, is_linear: boolean?): userdata, string?
---@field split fun(regex: userdata, texts: string[], behavior: string, invert: boolean?): string[]
---@field replace fun(regex: userdata, text: string, replacement: string): string
---@field bpe fun(...): fun(words: string[], ids: integer[])
---@field word_piece fun(...): fun(words: string[], ids: integer[])

--- The native half of tycho.image.
---@class tycho.NativeImage
---@field measure fun(bytes: string): integer?, integer
---@field decode fun(bytes: string, channels: integer): string, string?
---@field encode_png fun(pixels: string, height: integer, width: integer, channels: integer): string, string?
---@field resample fun(bytes: string, dtype: string, length: integer, inner: integer, to: integer, mode: string): string
